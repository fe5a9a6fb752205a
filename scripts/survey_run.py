"""Runs training scripts that have a mistake behind `--broken`, with it and without.

    python scripts/survey_run.py [FOLDER] [NAME...]

The folder's `cases.json` has a pattern for each script's culprit. The default folder is
`scripts/training`, whose scripts need scikit-learn.
"""

import json
import re
import sys
from pathlib import Path

import initx


def alarms(*arguments):
    findings = initx.run(arguments, fix=False).runs[0].findings
    return [finding for finding in findings if finding.severity != "note"]


def main(folder=Path(__file__).parent / "training", *names):
    cases = json.loads((Path(folder) / "cases.json").read_text())
    caught = clean = quiet = 0
    for name in names or cases:
        script = Path(folder) / f"{name}.py"
        try:
            broken, mended = alarms(script, "--broken"), alarms(script)
        except initx.InputError as error:
            print(f"{name}: refused: {error}")
            continue
        known = {(finding.code, finding.name) for finding in mended}
        new = [finding for finding in broken if (finding.code, finding.name) not in known]
        found = any(re.search(cases[name]["culprit"], finding.name or "") for finding in new)
        caught += found
        clean += all(finding.severity != "error" for finding in mended)
        quiet += not mended
        print(f"{name}: {'caught' if found else 'MISSED'}")
        for state, findings in (("broken", broken), ("mended", mended)):
            for finding in findings:
                print(f"  {state} at {finding.name}: {finding}")
    print(
        f"Of {len(names or cases)}: {caught} get an alarm at the culprit. Once mended, {clean} get "
        f"no error and {quiet} no alarm."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
