"""`run_code` with real matplotlib, in the oldest Python that it supports and in a new one."""

import base64
import subprocess

import pytest

from harness.cells import VALUES

PACKAGES = {"3.6": ["matplotlib-base"], "3.13": ["matplotlib-base", "pandas", "ipython"]}


@pytest.mark.parametrize("version", PACKAGES)
def test_cells_and_figures(new_container, images, tmp_path, version):
    prefix = tmp_path / "python"
    create = "micromamba create --quiet --yes --override-channels --channel conda-forge --prefix"
    subprocess.run([*create.split(), prefix, f"python={version}", *PACKAGES[version]], check=True)
    image = images.derived({"/root/.profile": f"export PATH={prefix}/bin:$PATH"}, ["USER root"])
    box = new_container(image=image, mounts=[f"{prefix}:{prefix}:ro"], user="root")

    def results(code):
        result = box.call("run_code", code=code)
        assert result["error"] is None, (code, result)
        return result["results"]

    def pictures(code):
        return [
            base64.b64decode(each.get("image/png", ""))[:4] == b"\x89PNG" for each in results(code)
        ]

    assert results("import sys; sys.version")[0]["text/plain"].startswith(f"'{version}.")
    for code, value in VALUES:
        assert results(code) == ([{"text/plain": value}] if value else []), code
    error = box.call("run_code", code="await asyncio.sleep(0)\n1 / 0")["error"]
    assert "line 2" in error["traceback"] and "1 / 0" in error["traceback"]
    error = box.call("run_code", code="await asyncio.sleep(300)", timeout=0.5)["error"]
    assert "interrupted" in error["value"]

    assert pictures("import matplotlib.pyplot as plt") == []
    assert pictures("plt.plot([1, 2])") == [False, True]
    assert pictures("plt.plot([1]); plt.show(); display(1); plt.bar(1, 1);") == [True, False, True]
    assert pictures("figure, axes = plt.subplots()\nfigure") == [True]
    assert pictures("plt.figure();") == []
    assert pictures("plt.plot([1]); plt.close()") == []
    if "pandas" in PACKAGES[version]:
        assert "<table" in results("import pandas; pandas.DataFrame({'a': [1]})")[0]["text/html"]
        [shown] = results("from IPython.display import HTML, display; display(HTML('<b>'))")
        assert shown["text/html"] == "<b>"
        code = "pandas.DataFrame({'a': [0.5, None], 1: pandas.to_datetime(['2020-01-02'] * 2)})"
        [table] = box.call("run_code", code=code, as_json=True)["results"]
        columns = {"a": [0.5, None], "1": ["2020-01-02T00:00:00.000"] * 2}
        assert table["application/vnd.sandboxd.table+json"] == columns
