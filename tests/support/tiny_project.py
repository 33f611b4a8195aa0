"""A project of a few lines, with two contracts for it."""

PROJECT = {
    "tests/check.sh": "grep -qx 42 answer.txt\n",
    "tests/data.txt": "fixture\n",
    ".gitignore": "*.log\n",
    "Makefile": "test:\n\tsh tests/check.sh\n",
    # A test runner in miniature: one case for each line of cases.txt, `name pass|fail|skip`.
    "cases.txt": "".join(f"t{n} {'fail' if n < 7 else 'pass'}\n" for n in range(10)),
    "runner.sh": """
        { echo '<testsuite tests="99" failures="0">'
          sed -E 's|(.*) pass|<testcase name="\\1"/>|
                  s|(.*) fail|<testcase name="\\1"><failure/></testcase>|
                  s|(.*) skip|<testcase name="\\1"><skipped/></testcase>|' cases.txt
          echo '</testsuite>'; } > out.xml
    """,
}
TESTS = 'protect = ["tests/**"]\n[[check]]\nrun = "sh tests/check.sh"\n'
JUNIT = '[[check]]\nrun = "sh runner.sh"\njunit = "out.xml"\n'
