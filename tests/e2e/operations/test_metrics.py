"""`metrics` is in Prometheus's text format, and tells what the daemon did."""

import re
from collections import defaultdict

from harness import Box, refused, wait_until

NAME = r"[a-z_][a-z0-9_]*"
LABEL = rf'({NAME})="([^"\\\n]*)"'
FAMILY = re.compile(
    rf"# HELP (?P<name>{NAME}) [^\\\n]+\n# TYPE (?P=name) (?P<type>counter|gauge|histogram)\n"
    r"(?P<samples>(?:[^#\n].*\n)*)"
)
SAMPLE = re.compile(
    rf"(?P<name>{NAME})(?P<labels>\{{{LABEL}(?:,{LABEL})*\}})? (?P<value>\d+(\.\d+)?(e[-+]\d+)?)"
)


def parse_samples(family):
    suffixes = ("_bucket", "_sum", "_count") if family["type"] == "histogram" else ("",)
    for line in family["samples"].splitlines():
        sample = SAMPLE.fullmatch(line)
        assert sample, line
        assert sample["name"] in [family["name"] + suffix for suffix in suffixes]
        labels = re.findall(LABEL, sample["labels"] or "")
        yield (sample["name"], *(value for _, value in labels)), float(sample["value"])


def check_histogram(name, values):
    buckets = defaultdict(list)
    for key, count in values.items():
        if key[0] == f"{name}_bucket":
            buckets[key[1:-1]].append((float(key[-1]), count))
    for labels, rows in buckets.items():
        bounds, counts = map(list, zip(*rows, strict=True))
        assert (bounds, counts) == (sorted(bounds), sorted(counts))
        assert rows[-1] == (float("inf"), values[(f"{name}_count", *labels)])
        assert (f"{name}_sum", *labels) in values


def scrape(client, **params):
    """Maps (name, label's value, ...) to a number. Fails on any line out of place."""
    text = client.call("metrics", **params)["text"]
    families = list(FAMILY.finditer(text))
    assert "".join(family[0] for family in families) == text
    assert len({family["name"] for family in families}) == len(families)
    samples = [sample for family in families for sample in parse_samples(family)]
    values = dict(samples)
    assert len(values) == len(samples)
    for family in families:
        assert (family["type"] == "counter") == family["name"].endswith("_total")
        check_histogram(family["name"], values)
    return values


def test_counts_move_as_calls_are_made(new_daemon, busybox):
    daemon = new_daemon("[daemon]\nmax_sandboxes = 7")
    client = daemon.connect()
    first = scrape(client)
    assert first["sandboxd_build_info", client.call("status")["version"]] == 1
    assert first["sandboxd_max_sandboxes",] == 7
    assert first["sandboxd_sandboxes", "ready"] == 0
    assert first["process_resident_memory_bytes",] > 1 << 20

    box = Box(client, "private-name").create(image=busybox)
    client.call("prewarm", image=busybox, count=1)
    box.run("true")
    box.run("sleep 0.2")
    with refused("task_not_found"):
        Box(client).run("true")
    with refused("method_not_found"):
        client.call('private"name')
    with daemon.connect() as other:
        Box(other, box.task_id).running("sleep 300")
        busy = scrape(client)
    assert (busy["sandboxd_connections",], busy["sandboxd_calls_in_flight",]) == (2, 2)

    abandoned = ("sandboxd_calls_total", "exec", "abandoned")
    wait_until(lambda: abandoned in scrape(client), "the call that lost its client is counted")
    last = scrape(client)
    assert (last["sandboxd_sandboxes", "ready"], last["sandboxd_warm_containers",]) == (1, 1)
    assert last["sandboxd_calls_total", "create", "ok"] == 1
    assert last["sandboxd_calls_total", "exec", "ok"] == 2
    assert last["sandboxd_calls_total", "exec", "task_not_found"] == 1
    assert last["sandboxd_call_duration_seconds_count", "exec"] == 4
    assert last["sandboxd_call_duration_seconds_bucket", "exec", "0.1"] < 4
    assert last["sandboxd_call_duration_seconds_sum", "exec"] >= 0.19
    assert "private" not in str(last)


def test_it_answers_while_the_engine_is_hung_or_away(proxy, proxied_daemon):
    client = proxied_daemon().connect()
    available = ("sandboxd_engine_available",)
    assert scrape(client)[available] == 1
    proxy.hold()
    wait_until(lambda: scrape(client, timeout=0.2)[available] == 0, "the hang shows")
    proxy.go_away()
    assert scrape(client)[available] == 0
    proxy.restore()
    proxy.listen()
    wait_until(lambda: scrape(client)[available] == 1, "the engine is back")
