"""How often does `callgate diff` decide a single edit to a real tool's schema, and show a widening?

Each distinct schema in the public data becomes a policy of one tool and gets seeded edits, one at a time.
Every edit is compared both ways, as made and as undone. A comparison is decided when none of its changes
is undecided. A widening has an example when each of its wider changes has one.

    .venv/bin/python benchmarks/decided.py DATA_FOLDER [--edits N] [--seed N]    (after `make test`)
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from callgate import PolicyError
from callgate.policy.documents import parse_document
from callgate.policy.loader import load_inline
from callgate.review.diff import compare
from callgate.review.diff.changes import UNDECIDED, WIDER

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from review.schema_edits import edited, real_schemas

DECIDED_TARGET, EXAMPLE_TARGET = 0.99, 0.90


def policy_for(schema):
    """None if `callgate check` would refuse the schema."""
    tool = {"schema": {"type": "object"} | schema, "roles": ["*"], "retry": "read_only"}
    text = json.dumps({"version": 1, "tools": {"tool": tool}}, ensure_ascii=False)
    document = parse_document(text.encode(), "policy.yaml")
    try:
        return load_inline(document.root, document)
    except PolicyError:
        return None


def outcome(old, new):
    changes = compare(old, new)
    wider = [change for change in changes if change.direction == WIDER]
    return Counter(
        compared=1,
        decided=all(change.direction != UNDECIDED for change in changes),
        wider=bool(wider),
        shown=bool(wider) and all(change.example for change in wider),
    )


def measure(schemas, edits, random):
    by_kind, refused = defaultdict(Counter), Counter()
    for schema in schemas:
        if (old := policy_for(schema)) is None:
            refused["schemas"] += 1
            continue
        for _ in range(edits):
            kind, changed = edited(schema, random)
            if (new := policy_for(changed)) is None:
                refused["edits"] += 1
            else:
                by_kind[kind] += outcome(old, new) + outcome(new, old)
    return by_kind, refused


def share(part, whole):
    return f"{part} of {whole} ({part / whole:.2%})" if whole else "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the public data folder")
    parser.add_argument("--edits", type=int, default=1, help="for each schema")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    try:
        schemas = real_schemas(options.data)
    except OSError as error:
        parser.error(f"cannot read the public data: {error}")
    by_kind, refused = measure(schemas, options.edits, Random(options.seed))
    total = sum(by_kind.values(), Counter())
    print(f"{len(schemas)} schemas; {refused['schemas']} of them and {refused['edits']} edits do not load")
    print(f"{'edit':22}{'decided':28}widenings with an example")
    for kind, row in [*sorted(by_kind.items()), ("all", total)]:
        print(f"{kind:22}{share(row['decided'], row['compared']):28}{share(row['shown'], row['wider'])}")
    if (
        total["decided"] < DECIDED_TARGET * total["compared"]
        or total["shown"] < EXAMPLE_TARGET * total["wider"]
    ):
        sys.exit(
            f"Below the targets of {DECIDED_TARGET:.0%} decided and {EXAMPLE_TARGET:.0%} with an example."
        )


if __name__ == "__main__":
    main()
