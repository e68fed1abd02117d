"""Opens the files of `turnstile compare` as people do: in Chromium, with pandas, and against SciPy.

`python tests/lab_outputs.py TURNSTILE`, with playwright, pandas and scipy installed and `chromium` on the PATH.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas
from playwright.sync_api import sync_playwright
from scipy import stats

ATTACK = "</div></details><script>document.title='run'</script><img src=x onerror=alert(1)>' \" onmouseover=alert(1) "
CASES = 3


def compare(turnstile: str, folder: Path) -> None:
    """The schema makes the model write the attack, which is also in each text that the task supplies."""
    schema = {"type": "object", "properties": {ATTACK: {"const": ATTACK}}, "required": [ATTACK]}
    manifest = {"version": 1, "name": ATTACK, "description": ATTACK, "labels": ATTACK, "system": ATTACK}
    cases = [
        {"id": f"{ATTACK}{n}", "input": {"text": ATTACK + "x" * 200 * n}, "expected": {ATTACK: ATTACK}}
        for n in range(CASES)
    ]
    (folder / "task.json").write_text(json.dumps(manifest))
    (folder / "schema.json").write_text(json.dumps(schema))
    (folder / "prompt.txt").write_text("Repeat this: {{ text }}")
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    subprocess.run(
        [turnstile, "compare", folder, "--out", folder, "--model", "smollm2-135m", "--max-tokens", "100"], check=True
    )


def check_tables(folder: Path) -> None:
    runs = pandas.read_json(folder / "runs.jsonl", lines=True)
    summary = pandas.read_json(folder / "summary.json").set_index("arm")
    exact = runs.pivot(index="case", columns="arm", values="exact")
    assert exact.shape == (CASES, 5) and exact["turnstile"].all()
    for arm, row in summary.iterrows():
        interval = stats.binomtest(int(exact[arm].sum()), CASES).proportion_ci(method="wilson")
        assert all(abs(a - b) < 1e-9 for a, b in zip(row["intervals"]["exact_match"], interval, strict=True))
        for other in row["versus"]:
            gained, flips = (
                int((exact[arm] > exact[other["arm"]]).sum()),
                int((exact[arm] != exact[other["arm"]]).sum()),
            )
            assert abs(other["p_value"] - (stats.binomtest(gained, flips).pvalue if flips else 1)) < 1e-9


def check_report(report: Path) -> None:
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, requests = browser.new_page(offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert requests == [report.as_uri()] and page.title().startswith(ATTACK.strip())
        assert page.locator("script, img, [onerror], [onmouseover]").count() == 0
        answers = page.locator(".case section:has(h3:has-text('turnstile')) > .answer")
        assert [json.loads(text) for text in answers.all_text_contents()] == [{ATTACK: ATTACK}] * CASES
        assert page.locator("figure svg circle").count() == 3 * 5 * 2 and answers.locator(".forced").count() > 0
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        compare(sys.argv[1], Path(name))
        check_tables(Path(name))
        check_report(Path(name) / "report.html")
