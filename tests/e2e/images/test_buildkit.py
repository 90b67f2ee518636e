"""What needs a current BuildKit is built with one, and refused by name without."""

import pytest

from harness import RpcError, refused


@pytest.fixture
def build(new_container, tmp_path, busybox):
    def build(text):
        if "FROM" not in text:
            text = f"FROM IMAGE\n{text}"
        (tmp_path / "Dockerfile").write_bytes(text.replace("IMAGE", busybox).encode())
        return new_container(dockerfile_dir=str(tmp_path))

    return build


@pytest.mark.not_on("buildkit", reason="it builds these")
@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("RUN <<EOF\ntouch /made\nEOF\n", 2, "here-document `<<EOF`"),
        ("run cat <<-'A B' >/made\n\ttext\n\tA B", 2, "here-document"),
        ('RUN cat >/made << "EOF"\ntext \\\nEOF', 2, "here-document"),
        ("RUN true && \\\n# it's\n\n  cat 3<<\\EOF\nEOF", 2, "here-document"),
        ("RUN echo \"it's\" \\' <<EOF\nEOF", 2, "here-document"),
        ("\ufeffFROM IMAGE\r\n\r\nCOPY <<EOF /made\r\ntext\r\nEOF\r\n", 3, "here-document"),
        ("# escape=`\nFROM IMAGE\nRUN cat `\n <<EOF\nEOF", 3, "here-document"),
        ("ONBUILD RUN <<EOF\nEOF", 2, "here-document"),
        ("ADD --checksum=sha256:00 Dockerfile /", 2, "--checksum"),
        ("ADD --unpack=false Dockerfile /", 2, "--unpack"),
        ("COPY --chown=1 --exclude=*.md . /", 2, "--exclude"),
        ("COPY --parents Dockerfile /", 2, "--parents"),
        ("ADD http://127.0.0.1:1/project.git#main /", 2, "Git repository"),
        ("ARG TARGETARCH\nRUN echo $TARGETARCH >/made", 2, "TARGETARCH"),
        ("# syntax = example/frontend\nFROM IMAGE", 1, "example/frontend"),
    ],
)
def test_what_the_classic_builder_would_pass_over_is_refused(build, text, line, words):
    with refused("unsupported", f"line {line} ", words, "BuildKit", param="dockerfile_dir"):
        build(text)


@pytest.mark.parametrize(
    ("text", "option", "proof"),
    [
        ("RUN --mount=type=tmpfs,target=/m grep ' /m ' /proc/mounts >/made", "mount", "-s /made"),
        ("COPY --chmod=755 Dockerfile /made", "chmod", "-x /made"),
        ("COPY --link Dockerfile /made", "link", "-s /made"),
    ],
)
def test_the_engine_honours_or_names_any_other_option(build, text, option, proof):
    try:
        box = build(text)
    except RpcError as error:
        assert option in str(error).split("failed: ")[1]
    else:
        box.run(f"test {proof}")


def test_todays_dockerfile_is_built_or_refused(build, engine):
    text = (
        "# syntax=docker/dockerfile:1\r\nFROM IMAGE\r\nARG TARGETOS\r\n"
        "RUN --mount=target=/m <<EOF\nls /m >/made\necho $TARGETOS >>/made\nEOF\n"
    )
    if engine.kinds["buildkit"]:
        assert build(text).read("/made") == "Dockerfile\nlinux\n"
    else:
        with refused("unsupported", "this engine cannot"):
            build(text)


def test_what_only_looks_like_it_is_built(build):
    box = build(
        "# syntax=docker/dockerfile:1\n"
        "FROM IMAGE\n"
        "# RUN <<done\n"
        "ARG TARGETARCH\n"
        "RUN echo $((1<<2)) 'a <<done' \"b <<done\" ${TARGETARCH:-x} >/made\n"
        'RUN ["sh", "-c", "echo \\"c <<done\\" --parents >>/made"]\n'
        "RUN for word in a; do true; \\\n"
        "done\n"
    )
    words = box.read("/made").split()
    assert " ".join(words[:5] + words[6:]) == "4 a <<done b <<done c <<done --parents"


def test_a_shift_between_blanks_is_left_to_the_engine(build):
    """Docker 28's own parser takes it for a here-document that never ends."""
    try:
        assert build("RUN echo $(( 1 << 3 )) >/made").read("/made") == "8\n"
    except RpcError as error:
        assert "unterminated heredoc" in str(error)
