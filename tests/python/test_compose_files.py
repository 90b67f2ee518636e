"""What sandboxd.compose.load() makes of files."""

import math
from pathlib import Path

import pytest

from sandboxd.compose import Build, ComposeError, Dependency, HealthCheck, load


@pytest.fixture
def read(tmp_path):
    """Loads `text` as compose.yaml, beside other files."""

    def read(text, files=None, **options):
        for name, content in {"compose.yaml": text, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / "compose.yaml", **{"variables": {}, **options})

    return read


def one(keys):
    return f"services: {{app: {{{keys}}}}}"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$SET ${SET}x $$SET $UNSET.", "v vx $SET ."),
        ("${EMPTY:-d} ${EMPTY-d} ${UNSET-d} ${SET:-d}", "d  d v"),
        ("${EMPTY:+r} ${EMPTY+r} ${UNSET+r} ${SET:+r}", " r  r"),
        ("${UNSET:-${EMPTY:-$SET}}/${SET:-${UNSET:?never read}}", "v/v"),
        ("${UNSET:-{a}}${EMPTY?}", "{a}"),
        ("$1 $ 5$ $(date) $DOLLAR", "$1 $ 5$ $(date) $SET"),
    ],
)
def test_variables_are_substituted(read, text, value):
    variables = {"SET": "v", "EMPTY": "", "DOLLAR": "$SET"}
    project = read(one(f"environment: {{A: '{text}'}}"), variables=variables)

    assert project.services["app"].settings["env"] == {"A": value}


def test_given_variables_take_the_place_of_the_environment(read, monkeypatch):
    monkeypatch.setenv("HIDDEN", "process")
    text = one("environment: [A=$GIVEN, B=$FILED, C=$HIDDEN, HIDDEN]")
    project = read(text, {".env": "GIVEN=file\nFILED=file"}, variables={"GIVEN": "given"})

    assert project.services["app"].settings["env"] == {"A": "given", "B": "file", "C": ""}
    assert project.warnings == ["the variable HIDDEN is not set, and stands for nothing"]


def test_environment_overrides_env_files_which_override_each_other(read):
    text = one(
        "environment: {A: own}, env_file: "
        "[a.env, {path: b.env}, {path: no.env, required: false}, {path: r.env, format: raw}]"
    )
    files = {"a.env": "A=a\nB=a\nC='$A #'", "b.env": 'B="${B}b" # why\n', "r.env": 'R="$A"\r\n'}

    env = read(text, files).services["app"].settings["env"]

    assert env == {"A": "own", "B": "ab", "C": "$A #", "R": '"$A"'}


@pytest.mark.parametrize(
    ("forms", "settings"),
    [
        (["environment: [A=1=2]", "environment: {A: 1=2}"], {"env": {"A": "1=2"}}),
        (["labels: [a=1, b]", "labels: {a: 1, b: }"], {"labels": {"a": "1", "b": ""}}),
        (
            ["extra_hosts: ['h:::1']", "extra_hosts: ['h=[::1]']", "extra_hosts: {h: '::1'}"],
            {"extra_hosts": ["h:::1"]},
        ),
        (
            [
                "ports: [80, '90-91:70-71/udp']",
                "ports: ['127.0.0.1::80', {target: 70-71, published: 90-91, protocol: udp}]",
            ],
            {"ports": ["80", "90:70/udp", "91:71/udp"]},
        ),
        (
            [
                "volumes: ['/a:/b:ro,z']",
                "volumes: [{type: bind, source: /a, target: /b, read_only: yes, "
                "bind: {selinux: z}}]",
            ],
            {"mounts": [{"source": "/a", "target": "/b", "read_only": True, "relabel": "z"}]},
        ),
        (
            ["tmpfs: '/t:size=1m'", "volumes: [{type: tmpfs, target: /t, tmpfs: {size: 1m}}]"],
            {"tmpfs": ["/t:size=1m"]},
        ),
        (
            [
                "cpus: .5, mem_limit: 1 GB, memswap_limit: 1GB, pids_limit: -1",
                "deploy: {resources: {limits: {cpus: '0.5', memory: 1GB, pids: 0}}}",
            ],
            {"cpus": 0.5, "memory": "1GB", "pids": 0},
        ),
        (
            [
                "gpus: [{count: 2}]",
                "deploy: {resources: {reservations: {devices: [{capabilities: [gpu], count: 2}]}}}",
            ],
            {"gpus": 2},
        ),
        (
            [
                "security_opt: [no-new-privileges, 'seccomp:unconfined']",
                "security_opt: ['no-new-privileges:true', seccomp=unconfined]",
            ],
            {"no_new_privileges": True, "security_opt": ["seccomp=unconfined"]},
        ),
        (["x-local: true", "pull_policy: never, user: '', privileged: no"], {"pull": "never"}),
    ],
)
def test_each_form_of_a_key_gives_the_same_settings(read, forms, settings):
    for form in forms:
        expected = {"network": "bridge", "hostname": "app", **settings}
        assert read(one(form)).services["app"].settings == expected


def test_a_services_command_build_health_and_order_are_read(read, tmp_path):
    project = read("""
x-note: [1]
services:
  app:
    build: {context: src, dockerfile: x/D, args: [A=1, UNSET], target: last}
    platform: linux/amd64
    entrypoint: []
    command: sh -c 'echo "$$HOME"'
    restart: on-failure:3
    depends_on: {db: {condition: service_healthy}, absent: {required: false}}
    x-default: true
  db:
    restart: always
    healthcheck: {test: exit 0, interval: 1m30s, timeout: 500ms, retries: '2'}
""")
    app, db = project.services.values()

    assert app.build == Build(tmp_path / "src", "x/D", None, (("A", "1"),), "last", "linux/amd64")
    assert (app.entrypoint, app.command) == ([], ["sh", "-c", 'echo "$HOME"'])
    assert (app.restarts, db.restarts, db.restarts_after_success) == (3, math.inf, True)
    assert app.depends_on == {"db": Dependency("service_healthy")}
    assert db.healthcheck == HealthCheck(("/bin/sh", "-c", "exit 0"), 90, 0.5, 0, 2)
    assert (app.extensions, project.extensions) == ({"x-default": True}, {"x-note": ["1"]})


def test_later_files_override_earlier_ones(read, tmp_path):
    base = """
services:
  app:
    command: [a, b]
    build: src
    environment: [A=1, B=1, C=1]
    volumes: ["/1:/x", "/1:/y"]
    cap_add: [KILL]
    cap_drop: [KILL]
    ports: [80]
  gone: {privileged: true}
"""
    over = """
services:
  app:
    command: [c]
    build: {target: t}
    environment: {B: 2, C: !reset null}
    volumes: ["./2:/x/"]
    cap_add: [KILL, CHOWN]
    cap_drop: !override [CHOWN]
    ports: !reset []
  gone: !reset
"""
    read(one(""), {"base.yaml": base, "elsewhere/over.yaml": over})
    last = {"services": {"app": {"cpus": 2, "networks": ["default"]}}}

    project = load([tmp_path / "base.yaml", tmp_path / "elsewhere/over.yaml", last])

    [app] = project.services.values()
    assert (app.command, app.build) == (["c"], Build(tmp_path / "src", target="t"))
    assert [each["source"] for each in app.settings.pop("mounts")] == [f"{tmp_path}/2", "/1"]
    assert app.settings == {
        "env": {"A": "1", "B": "2"},
        "cap_add": ["KILL", "CHOWN"],
        "cap_drop": ["CHOWN"],
        "cpus": 2,
        "network": "bridge",
        "hostname": "app",
    }


def test_extends_and_merge_keys_keep_each_files_paths(read, tmp_path):
    text = """
x-small: &small {cpus: 1, user: a}
services:
  app: {<<: *small, user: b, extends: middle, environment: [C=app]}
  middle: {extends: {file: lib/base.yaml, service: base}, environment: {B: middle}}
"""
    base = "services: {base: {build: ., environment: [A=base, B=base]}, unused: {pid: host}}"

    app = read(text, {"lib/base.yaml": base}).services["app"]

    assert app.build == Build(tmp_path / "lib")
    assert app.settings["env"] == {"A": "base", "B": "middle", "C": "app"}
    assert (app.settings["cpus"], app.settings["user"]) == (1, "b")


def test_an_included_file_has_its_own_folder_and_variables(read, tmp_path):
    files = {
        "db/compose.yaml": "services: {db: {build: ., environment: [A=$A, B]}}",
        "db/.env": "A=inner\nB=inner",
        "again.yaml": "include: [db/compose.yaml]",
        ".env": "A=outer",
    }
    text = "include: [{path: db/compose.yaml}, again.yaml]\n" + one("depends_on: [db]")

    db = read(text, files).services["db"]

    assert db.build == Build(tmp_path / "db")
    assert db.settings["env"] == {"A": "outer", "B": "inner"}


def test_profiles_choose_the_services(read):
    text = "services: {a: {}, b: {profiles: [x]}, c: {profiles: [y], privileged: true}}"

    assert list(read(text).services) == ["a"]
    assert list(read(text, profiles=["x"]).services) == ["a", "b"]
    assert list(read(text, variables={"COMPOSE_PROFILES": "z, x"}).services) == ["a", "b"]


def test_a_service_gets_no_more_than_its_networks_give(read):
    project = read("""
networks: {inner: {internal: true}, outer: , other: {internal: yes}}
services:
  app: {networks: [inner, outer], links: ["db:store"]}
  db:
    networks: {inner: {aliases: [sql]}}
    container_name: pg
    ports: [5432]
    extra_hosts: ["h:host-gateway"]
  left: {networks: [other]}
  right: {networks: [other]}
  off: {network_mode: none}
""")

    assert {name: each.settings for name, each in project.services.items()} == {
        "app": {"network": "bridge", "group": "0", "aliases": ["app"]},
        "db": {"network": "none", "group": "0", "aliases": ["db", "sql", "pg", "store"]},
        "left": {"network": "none", "group": "1", "aliases": ["left"]},
        "right": {"network": "none", "group": "1", "aliases": ["right"]},
        "off": {"network": "none"},
    }
    assert ["'db': `ports`" in each for each in project.warnings] == [True, False]


@pytest.mark.parametrize(
    ("name", "names"),
    [("default", {}), ("1", {}), ("a" * 64, {}), ("my_box.v2", {"hostname": "my_box.v2"})],
)
def test_a_service_that_is_alone_needs_no_group(read, name, names):
    settings = read(f"services: {{{name}: {{}}}}").services[name].settings

    assert settings == {"network": "bridge", **names}


def test_variables_that_keep_doubling_are_refused(read):
    with pytest.raises(ComposeError, match=r"line 22 of .*\.env"):
        read(one(""), {".env": "A=x\n" + "A=$A$A\n" * 24})


def test_external_volumes_and_secrets_are_mounted_as_they_are(read, tmp_path):
    text = one("volumes: ['v:/v'], secrets: [s], configs: [{source: c, target: /etc/c}]")
    text += "\nvolumes: {v: {external: true, name: kept}}"
    text += "\nsecrets: {s: {file: f}}\nconfigs: {c: {file: f}}"

    assert read(text, {"f": ""}).services["app"].settings["mounts"] == [
        {"source": "kept", "target": "/v", "read_only": False},
        {"source": f"{tmp_path}/f", "target": "/run/secrets/s", "read_only": True},
        {"source": f"{tmp_path}/f", "target": "/etc/c", "read_only": True},
    ]


SAVED = """services:
  app:
    read_only: true
    user: "1000"
    env_file: .env
    command: |
      sh -c 'a
      é'
"""


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("true", "yes").replace('"1000"', "1000"),
        lambda text: f"---\n{text}---\n" if text == SAVED else f"# A comment\n\n{text}",
        lambda text: text.encode("utf-16") if text == SAVED else text.replace("=", " = "),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_project(read, save):
    assert read(save(SAVED), {".env": save("A=é\n")}) == read(SAVED, {".env": "A=é\n"})


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ("privileged: true", "privileged", "cannot be honoured"),
        ("dns: [a]", "dns", "cannot be honoured"),
        ("imgae: a", "imgae", "cannot be honoured"),
        ("network_mode: 'service:b'", "network_mode", "cannot be honoured"),
        ("networks: {default: {ipv4_address: a}}", "networks.default.ipv4_address", "honoured"),
        ("deploy: {replicas: 2}", "deploy.replicas", "one sandbox"),
        ("build: {ssh: [default]}", "build.ssh", "cannot be honoured"),
        ("build: 'https://example.invalid/a.git'", "build", "not a folder"),
        ("ports: ['10.0.0.1:80:80']", "ports[0]", "127.0.0.1 only"),
        ("ports: [70000]", "ports[0]", "must be a port"),
        ("networks: [n]", "networks", "top-level `networks` lacks"),
        ("networks: [default], network_mode: none", "network_mode", "together"),
        ("volumes: ['v:/v']", "volumes[0]", "top-level `volumes` lacks"),
        ("volumes: ['./a:b']", "volumes[0]", "absolute"),
        ("image: '${A:?say which}'", "image", "needs the variable A: say which"),
        ("image: '${A'", "image", "no substitution"),
        ('command: "a \'b"', "command", "no closing quotation"),
        ("env_file: none.env", "env_file", "none.env, which is not a file"),
        ("healthcheck: {test: [curl, a]}", "healthcheck.test", "CMD"),
        ("healthcheck: {test: a, interval: 5}", "healthcheck.interval", "a duration"),
        ("depends_on: [db]", "depends_on", "no service"),
        ("depends_on: [app]", "depends_on", "app -> app"),
        ("depends_on: {app: {condition: service_healthy}}", "depends_on", "no `healthcheck`"),
        ("extends: app", "extends", "leads back"),
        ("restart: sometimes", "restart", "on-failure"),
    ],
)
def test_a_mistake_names_the_file_the_service_and_the_key(read, tmp_path, keys, key, words):
    with pytest.raises(ComposeError) as caught:
        read("include: [inner.yaml]", {"inner.yaml": one(keys)})

    assert str(caught.value).startswith(f"{tmp_path}/inner.yaml, service 'app': `{key}` ")
    assert words in str(caught.value)
    error = caught.value
    assert (Path(error.file).name, error.service, error.key) == ("inner.yaml", "app", key)


CHAIN = "services: {a: {networks: [x]}, b: {networks: [x, y]}, c: {networks: [y]}}"
LAUGHS = "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CHAIN + "\nnetworks: {x: , y: }", "'c': `networks`.* shares none with 'a'"),
        (one("") + "\nnetworks: {default: {ipam: {}}}", "`networks.default.ipam`"),
        (one("") + "\nnetworks: {default: {driver: macvlan}}", "`networks.default.driver`"),
        (one("") + "\nnetworks: {default: {external: true, name: host}}", "host's own"),
        ("include: [compose.yaml]", "includes this one"),
        ("", "the file is empty"),
        ("services: {}", "no service to start"),
        ("x-0: &a [*a]", "too large or too deep"),
        ("x-0: &a0 a\n" + LAUGHS, "too large or too deep"),
        ("[" * 2000, "nested too deeply"),
        ("é: 1".encode("latin-1"), "not valid YAML"),
    ],
    ids=range(11),
)
def test_a_project_that_cannot_be_is_refused(read, text, words):
    with pytest.raises(ComposeError, match=words):
        read(text)
