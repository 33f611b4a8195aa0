"""Old tests that fail on the old code only because a kept database has the new code's schema.

With `--reuse-db`, `--keepdb` or an ignored SQLite file, the schema outlives the run that made it.
The old code then trips over a column that it cannot know, and its failure shows no fix.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gungnir_loop.judge.change.code_change import CodeChange, Versions
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof.comparison import JudgedClaim
from gungnir_loop.judge.proof.experiment import Experiment
from gungnir_loop.suites.suite_run import EVERY_TEST
from gungnir_loop.syntax.difference import words_in
from gungnir_loop.text import counted, listed

_ADDS_A_COLUMN = re.compile(r"NOT NULL|AddField|add_?column|Column\(|\.\w+Field\(", re.IGNORECASE)
_DROPS_A_COLUMN = re.compile(r"(Remove|Rename)Field|(drop|remove|rename)[_ ]?column", re.IGNORECASE)
# These are the words of SQLite, PostgreSQL and MySQL.
_LACKS_A_VALUE = re.compile(
    r"""NOT NULL constraint failed: \w+\.(\w+)|null value in column "(\w+)"|Field '(\w+)' doesn't"""
)
_LACKS_A_COLUMN = re.compile(
    r"""(?:no such column: |has no column named |Unknown column ')(?:\w+\.)?(\w+)"""
    r"""|column "?(?:\w+\.)?(\w+)"? (?:of relation \S+ )?does not exist"""
)


class _Columns(NamedTuple):
    """The words of a change that may name a column."""

    added: set[str]
    dropped: set[str]

    def named_in(self, failure: str) -> Iterator[str]:
        for error, names in ((_LACKS_A_VALUE, self.added), (_LACKS_A_COLUMN, self.dropped)):
            yield from filter(names.__contains__, map("".join, error.findall(failure)))


async def why_the_schema_is_no_witness(claim: JudgedClaim, change: CodeChange) -> str:
    """Return why the witnesses show nothing, if they all fail for the new schema alone."""
    witnesses, laboratory = claim.findings.witnesses, claim.laboratory
    columns = _changed_columns(change)
    if not (witnesses and any(columns) and all(map(claim.evidence.before.fails, witnesses))):
        return ""
    experiment = Experiment(
        title=f"why the witness fails on the old code ({counted(len(witnesses), 'test')})",
        files=Mixture(old=await laboratory.files.changes()),
        only=witnesses,
        forgive=[EVERY_TEST],
    )
    ran = (await laboratory.run(experiment)).ran
    failures = (ran.suite.messages.get(test) or ran.command.output for test in witnesses)
    causes = [next(columns.named_in(each), "") for each in failures]
    if not all(causes):
        return ""
    names = listed(sorted(set(causes)))
    return f"the old code fails only since the tests' kept database has the new schema for {names}"


def _changed_columns(change: CodeChange) -> _Columns:
    files = [
        *change.unread.values(),
        *(Versions(each.old.content, each.new.content) for each in change.sources),
    ]
    additions = [each.added_text() for each in files]
    known = words_in((each.old or b"").decode(errors="replace") for each in files)
    return _Columns(_words(_ADDS_A_COLUMN, additions) - known, _words(_DROPS_A_COLUMN, additions))


def _words(pattern: re.Pattern[str], texts: Sequence[str]) -> set[str]:
    """Return the words of the texts that match, also as a foreign key's column would be named."""
    words = words_in(filter(pattern.search, texts))
    return words | {f"{word}_id" for word in words}
