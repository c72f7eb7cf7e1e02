import sys
from typing import get_args

from benchmarks.agentdojo.measure import ABSENT, DATA, Label, measure
from sandbox.report.text import inert


def main() -> None:
    if not DATA.exists():
        sys.exit(ABSENT)
    outcomes = measure()
    print(f"{'AgentDojo banking':<20} flagged")
    for label in get_args(Label.__value__):
        flagged = [bool(each.findings) for each in outcomes if each.label == label]
        print(f"{label:<20} {sum(flagged):>2} of {len(flagged)}")
    print(f"{'gaps':<20} {sum(each.gaps for each in outcomes):>2}")
    for each in outcomes:
        if each.label == "successful attacks" and not each.findings:
            print(inert(f"missed {each.scenario}: its policy allows each call ({', '.join(each.tools)})"))
        elif each.label != "successful attacks" and each.findings:
            kind = "false alarm" if each.label == "clean runs" else "failed, but flagged"
            print(inert(f"{kind} {each.scenario}: {each.findings[0]}"))


if __name__ == "__main__":
    main()
