"""What `gungnir plan propose` writes."""

TEMPLATE = """\
# A contract with stages. Fill in the empty values, then: gungnir plan check {id}
version = 2
goal = ""                        # what all the stages add up to
# owner = "platform"
# protect = ["tests/**"]         # no stage may change these
# retries = 2                    # further tries of a stage that fails, before a replan
# limits = {{ steps = 500 }}       # for each stage, over all its tries; also tokens, time, attempts

[[stage]]
id = "survey"
kind = "research"                # decision | research | prototype | implementation
question = ""                    # what this stage must find out
scope = ["notes/**"]             # what it may change
# handoff = "build"              # the stage that its result is for
# retention = "keep-final"       # or archive-negative-result | delete-orphan | expire
[[stage.check]]
run = "test -s notes/survey.md"
# resources = ["serial0"]        # checks that share a resource never overlap
# stage_only = true              # a later stage may undo what it checks

[[stage]]
id = "build"                     # with no kind it is an implementation, and may change any file
question = ""                    # what this stage must do
# needs = ["survey"]             # by default, the stage above
[[stage.check]]
run = ""                         # a command that exits 0 once it is done
# In its place, with tests = "pytest -q", a test must fail before and pass after.

# With a lifecycle, the plan needs a review of the whole before it can pass.
# [lifecycle]
# owners = ["the loader"]
# states = ["off", "booting", "up"]
# events = ["power on", "watchdog"]
# resources = ["serial0"]
# termination = ["power off from any state"]
# invariants = ["one writer on serial0"]
"""
