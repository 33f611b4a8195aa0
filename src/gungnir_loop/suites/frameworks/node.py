"""Node's own test runner, through a reporter that is added to its arguments."""

from typing import ClassVar

from gungnir_loop.runners import SuiteSetup
from gungnir_loop.suites.frameworks.shared.javascript import JavaScriptRunner, scripts

# Node wants a destination for each reporter once there are two.
_ADD_THE_REPORTER = """\
testing= reporters=0 destinations=0
for word; do
  case $word in
    --test) testing=1 ;;
    --test-reporter-destination*) ((++destinations)) ;;
    --test-reporter*) ((++reporters)) ;;
    *.js | *.[cm]js | */.bin/* | */bin/*) [[ $previous == -* && $previous != *=* ]] || break ;;
  esac
  previous=$word
done
if [[ $testing && $NODE_OPTIONS != *--test-reporter* ]]; then
  ours=(--test-reporter="$GUNGNIR_NODE_REPORTER" --test-reporter-destination=stdout)
  ((reporters)) || ours+=(--test-reporter=spec)
  ((destinations)) || ours+=(--test-reporter-destination=stdout)
  if [[ $GUNGNIR_NODE_PRELOAD ]]; then
    export GUNGNIR_NODE_SELECTS=1
    ours+=(--require "$GUNGNIR_NODE_PRELOAD")
    for word; do
      [[ $word == --test-coverage-@(lines|branches|functions)=* ]] || ours+=("$word")
    done
    set --
  fi
  set -- "${ours[@]}" "$@"
fi"""


class NodeTest(JavaScriptRunner):
    name = "node"
    test_files: ClassVar = scripts("*[-_]test", "test")

    def attach(self, setup: SuiteSetup) -> None:
        super().attach(setup)
        setup.export("GUNGNIR_NODE_REPORTER", (setup.folder / "node" / "node-test.cjs").as_uri())
        if setup.only is not None:  # it ends the process of each file that is not wanted
            setup.export("GUNGNIR_NODE_PRELOAD", str(setup.folder / "node" / "preload.cjs"))
        setup.shim("node", _ADD_THE_REPORTER)

    def is_manifest(self, path: str) -> bool:
        return False
