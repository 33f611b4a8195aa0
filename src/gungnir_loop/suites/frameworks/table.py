"""The table of runners that are read through the JUnit XML or TAP which they can write.

Each row is a subclass of `TableRunner`, whose attributes say what the columns mean.
"""

from typing import ClassVar

from gungnir_loop.suites.frameworks.javascript import script_patterns
from gungnir_loop.suites.frameworks.table_runner import Selection, TableRunner


class Bun(TableRunner):
    name = program = "bun"
    starts = "[[ $1 == test ]] && at=1"
    arguments = "--reporter=junit"
    report_option = "--reporter-outfile"
    dropped = "--bail|--changed|--watch|--dots|-u|--update-snapshots"
    dropped_with_value = "--reporter|--reporter-junit-suites"
    selection = Selection.PATHS
    group_failures = ("(unhandled error)", "(unnamed)")
    printed_load_error = r"^(?:::group::)?(.+):\n\n# Unhandled error between tests"
    printed_other_failure = r"% Funcs"  # A missed floor for coverage is not announced.
    set_up_named_in = "bunfig.toml"
    test_files: ClassVar = script_patterns("*_spec")
    support_files: ClassVar = ("bunfig.toml",)


class Deno(TableRunner):
    name = program = "deno"
    # A task starts Deno without the PATH, but hands added words to its last command.
    starts = """\
[[ $1 == test ]] && at=1
if [[ $1 == task && $# == 2 ]]; then
  task=$(NO_COLOR=1 "$real" task 2>&1 | grep -Fx -A2 -e "- $2" | grep '^  *[^ /]' | head -1)
  [[ ${task##*[;&|]} == *( )'deno test'?( *) && $task != *' --'@( |junit|fail-fast|watch)* ]] &&
    at=2
fi"""
    report_option = "--junit-path"
    dropped = "--fail-fast|--changed|--watch|-u|--update-snapshots"
    selection = Selection.PATHS
    printed_load_error = r"^(\S.*) \(uncaught error\)$"
    printed_other_failure = r"[Cc]overage threshold"
    manifests = ("deno.json", "deno.jsonc")
    settings = r'"(?:test|exclude)"\s*:\s*(?:\{[^}]*|\[[^]]*|"[^"]*)|"[^"]*deno test[^"]*'


class Playwright(TableRunner):
    name, program = "playwright", "node"
    starts = "[[ $1 == */playwright?(/cli.js|/test/cli.js) && $2 == test ]] && at=2"
    prepare = """\
export PLAYWRIGHT_JUNIT_OUTPUT_FILE=$xml PLAYWRIGHT_JUNIT_OUTPUT_NAME=$xml
export PLAYWRIGHT_JUNIT_INCLUDE_PROJECT_IN_TEST_NAME=1 PLAYWRIGHT_FORCE_TTY=0"""
    arguments = "--reporter=junit,line --max-failures=0"
    dropped = "-x|--last-failed"
    dropped_with_value = "--reporter|--max-failures|--only-changed|-u|--update-snapshots"
    selection = Selection.PATH_PATTERNS
    title_separator = r"(^\[[^]]*\]) | \u203a "
    printed_file = r"^\[\d+/\d+\] (?:\[.*?\] \u203a )?(.+?):\d+:\d+ \u203a "
    printed_other_failure = r"not a part of any test|did not run"
    set_up_named_in = "playwright.config.*"
    support_files: ClassVar = (*script_patterns("playwright*.config"), "*.[jt]s-snapshots/")


class Nextest(TableRunner):
    name, program = "nextest", "cargo"
    starts = """\
[[ $1 == +* ]] && first=2 || first=1
[[ ${*:first:2} == 'nextest r'?(un) ]] && at=$((first + 1))"""
    prepare = """\
printf '%s\\n' '[profile.default.junit]' "path = '$xml'" 'store-success-output = true' >"$xml.toml"
store=$(dirname "$("$real" locate-project --workspace --message-format plain)")/target/nextest
[[ $notes == selected ]] && export NEXTEST_NO_TESTS=pass || export NEXTEST_STATUS_LEVEL=skip
export PROPTEST_DISABLE_FAILURE_PERSISTENCE=1"""
    arguments = '--no-fail-fast --tool-config-file "gungnir:$xml.toml"'
    own_reports = '"$store"/*/*.xml'
    dropped = "--fail-fast|--ff|--no-fail-fast|--nff"
    dropped_with_value = "--max-fail"
    selection = Selection.LAST_NAMES
    test_id = "{classname}::{name}"
    printed_skip = r"^ +SKIP \[ +\] (?:\(.*?\) )?(\S+) (\S+)$"
    embedding_class = r"[^:]+(::bin/.*)?"
    support_files: ClassVar = ("**/.config/nextest.toml",)


class CTest(TableRunner):
    name = program = "ctest"
    starts = """\
[[ " $* " == *' '@(-N|--show-only*|--print-labels|--build-and-test|-S|-D)' '* ]] || at=0"""
    arguments = "--output-on-failure"
    report_option = "--output-junit"
    dropped = "--stop-on-failure|--rerun-failed"
    selection, selecting_option = Selection.NAME_PATTERN, "-R"
    test_id = "{name}"
    printed_other_failure = r"\(Not Run\)"
    manifests = ("CMakeLists.txt", "CMakePresets.json")
    settings = (
        r"(?i)\b(?:add_test|set_tests_properties|enable_testing|gtest_add_tests|\w+_discover_tests"
        r'|set_property\s*\(\s*TEST)\b[^)]*|"testPresets"[\s\S]*'
    )
    test_files: ClassVar = tuple(
        f"{stem}.{ending}" for stem in ("test_*", "*_tests") for ending in ("c", "cc", "cpp")
    )
    support_files: ClassVar = ("CTestConfig.cmake", "CTestCustom.cmake*")


class Bats(TableRunner):
    name = program = "bats"
    starts = """[[ " $* " == *' '@(-c|--count|-v)' '* ]] || at=0"""
    arguments, prints_tap = "--tap", True
    dropped = "-p|--pretty|-T|--timing|--abort"
    dropped_with_value = "-F|--formatter"
    selection, selecting_option = Selection.NAME_PATTERN, "--filter"
    test_id = "{name}"
    group_failures = ("setup_file failed", "setup_suite", "bats-gather-tests")
    printed_other_failure = r"Executed [0-9]+ instead of"
    test_files: ClassVar = ("*.bats",)


TABLE_RUNNERS = (Bun(), Deno(), Playwright(), Nextest(), CTest(), Bats())
