"""`stream` and `stream_input`, and the back-pressure on each."""

import base64
import random

from harness import Box, refused

MIB = 1 << 20


def test_output_arrives_while_the_command_runs(box):
    wait, go_on = box.gate()
    call = box.start(f"echo out; echo error >&2; {wait}; echo more", stream=True)
    call.wait_for(b"out\n").wait_for(b"error\n", "stderr")
    go_on()
    result = call.result()
    assert (call.output(), call.output("stderr")) == (b"out\nmore\n", b"error\n")
    assert (result["stdout_bytes"], result["stderr_bytes"]) == (9, 6)


def test_a_character_is_never_split_between_notifications(box):
    wait, go_on = box.gate()
    call = box.start(rf"printf 'a\xe2\x82'; {wait}; printf '\xac\xff\0\xf0'", stream=True)
    assert call.wait_for(b"a").output() == b"a"
    go_on()
    call.result()
    assert call.output().decode() == "a€\ufffd\0\ufffd"


def test_streamed_output_has_no_cap(box):
    call = box.start("yes é€😀 | head -n 300000", stream=True, max_output=10)
    assert not call.result()["truncated"]
    assert call.output() == "é€😀\n".encode() * 300_000


def test_streams_on_one_connection_do_not_mix(box):
    calls = [box.start(f"seq -f '{n}-%g' 20000", stream=True) for n in range(4)]
    for n, call in enumerate(calls):
        call.result()
        assert call.output() == "".join(f"{n}-{i}\n" for i in range(1, 20001)).encode()


def test_a_client_that_does_not_read_slows_only_its_own_command(box, backend_daemon):
    size = 32 * MIB
    flood = f"yes 1234567 | head -c {size}"
    with backend_daemon.connect() as client:
        stalled = Box(client, box.task_id).running(f"{flood}; touch flooded")
        assert box.start(flood, stream=True).result()["stdout_bytes"] == size
        assert not box.exists("flooded")
        assert stalled.result()["exit_code"] == 0
        assert stalled.output() == b"running\n" + b"1234567\n" * (size // 8)


def test_a_command_talks_with_its_caller(box):
    call = box.start("while read -r x; do echo got $x; done", stream=True, stream_input=True)
    for word in ("one", "two"):
        assert call.feed(f"{word}\n").result() == {}
        call.wait_for(f"got {word}\n".encode())
    assert call.feed(eof=True).result() == {}
    assert call.result()["exit_code"] == 0


def test_input_keeps_its_order_and_its_bytes(box):
    generator = random.Random(1)
    pieces = [generator.randbytes(generator.randrange(60_000)) for _ in range(100)]
    call = box.start(["cat"], stream=True, stream_input=True, encoding="base64")
    feeds = [call.feed(base64.b64encode(piece).decode()) for piece in pieces]
    feeds.append(call.feed(eof=True))
    call.result()
    assert call.output() == b"".join(pieces)
    assert [feed.result() for feed in feeds] == [{}] * 101


def test_input_may_have_an_encoding_of_its_own(box):
    call = box.start(["cat"], stream_input=True)
    call.feed("YQ==", encoding="base64")
    call.feed("YQ==", eof=True)
    assert call.result()["stdout"] == "aYQ=="


def test_input_is_answered_only_once_the_command_takes_it(box):
    wait, go_on = box.gate()
    call = box.start(f"{wait}; wc -c", stream_input=True)
    feed = call.feed("x" * (8 * MIB), eof=True)
    assert box.run("wc -c", stdin="x" * (8 * MIB)) == f"{8 * MIB}\n"
    assert feed.answer is None
    go_on()
    assert feed.result() == {}
    assert call.result()["stdout"] == f"{8 * MIB}\n"


def test_input_that_waits_is_answered_when_its_command_ends(box):
    call = box.running("sleep 300", stream_input=True)
    feed = call.feed("x" * (8 * MIB))
    assert call.cancel()
    assert call.result()["reason"] == "cancelled"
    with refused("not_found"):
        feed.result()


def test_a_half_close_ends_a_command_s_input(box):
    call = box.start(["cat"], stream_input=True)
    call.feed("all of it")
    box.client.half_close()
    assert call.result()["stdout"] == "all of it"


def test_input_for_a_call_that_has_ended_is_not_found(box):
    call = box.start("true", stream_input=True)
    call.result()
    with refused("not_found"):
        call.feed("late").result()


def test_input_for_a_call_that_takes_none_is_refused(box):
    call = box.running("sleep 300")
    with refused("invalid_params", "stream_input", param="request"):
        call.feed("x").result()


def test_a_call_cannot_be_fed_or_cancelled_from_another_connection(box, backend_daemon):
    call = box.running("cat", stream_input=True)
    with backend_daemon.connect() as stranger:
        stranger.call("status")
        with refused("not_found"):
            stranger.call("input", request=call.id, data="theirs")
        assert stranger.call("cancel", request=call.id) == {"cancelled": False}
    call.feed("mine", eof=True)
    assert call.result()["reason"] == "exited"
    assert call.output() == b"running\nmine"
