- name: cancel-in-the-same-tick
  claim: A cancel in the tick of a followup closes the turn before any step
  duties: [cancellation, boundaries]
  model: [say: Done]
  do: [create, followup: Lost, cancel, idle, ask: Go]
  expect: [turn/end: {turn: 1, reason: {kind: aborted, reason: {kind: user}}}, step/start: {turn: 2}]
  never: [step/start: {turn: 1}]

- name: cancel-as-claimed
  claim: A queued message that is cancelled just as it is claimed shows in a turn that says aborted
  duties: [cancellation, pre-step]
  model: [say: One, say: Two]
  when: [{at: {agent/inbox/claimed: {turn: 2}}, do: [cancel]}]
  do: [create, followup: Go, followup: Claimed, followup: Queued, idle, ask: Again]
  expect:
    - agent/inbox/claimed: {contains: Claimed}
    - agent/inbox/discarded: {contains: Queued}
    - turn/end: {turn: 2, reason: {kind: aborted}}
    - turn/end: {turn: 3, reason: {kind: completed}}

- name: cancel-before-the-claim
  claim: A message that is cancelled as it is queued is discarded, and its wake-up opens a turn
  duties: [cancellation, boundaries]
  model: [say: Done]
  when: [{at: {agent/inbox/inserted: {contains: Unwanted}}, do: [cancel]}]
  do: [create, ask: Go, ask: Unwanted]
  expect: [agent/inbox/discarded: {contains: Unwanted}, turn/end: {turn: 2}]
  never: [step/start: {turn: 2}]

- name: cancel-on-running
  claim: A cancel from the listener of the running status opens no turn
  duties: [cancellation]
  when: [{at: {agent/status: {status: running}}, do: [cancel: {keepInbox: true}]}]
  do: [create, ask: Kept]
  expect: [agent/status: {status: idle}, observed: {nextTurn: [contains: Kept]}]
  never: [turn/start]

- name: cancel-before-the-request
  claim: A cancel in pre-step, at step/start or in agent/request logs none of the step's input
  duties: [cancellation, pre-step, request]
  when:
    - {at: {agent/pre-step: {turn: 1}}, do: [cancel: {kind: parent}]}
    - {at: {step/start: {turn: 2}}, do: [cancel: {keepInbox: true}]}
    - {at: {agent/request: {turn: 3}}, do: [cancel: {kind: hook, reason: a hook said so}]}
  do: [create, ask: First, ask: Second, ask: Third]
  expect:
    - turn/end: {turn: 1, reason: {reason: {kind: parent}}}
    - step/end: {turn: 2}
    - turn/end: {turn: 3, reason: {reason: {kind: hook, reason: a hook said so}}}
  never: [user/message, agent/error]

- name: cancel-as-the-request-leaves
  claim: A cancel while the first request is handed over closes the turn at once, with no attempt
  duties: [cancellation, request, stream]
  when: [{at: llm/stream, do: [cancel]}]
  do: [create, ask: Go]
  expect: [request/header, turn/end: {reason: {kind: aborted}}]
  never: [agent/assistant-stream, assistant/attempt]

- name: microtasks-after-a-cancelled-call
  claim: After a cancel, a listener that defers by microtasks from the last result finds the step open
  duties: [cancellation, tools]
  model: [calls: [probe]]
  when:
    - {at: probe/run, do: [cancel]}
    - {at: tool/result, do: [microtask, microtask, microtask, microtask, mark: deferred]}
  do: [create, ask: Go]
  expect: [tool/result, mark, step/end, turn/end: {reason: {kind: aborted}}]

- name: cancel-in-the-tick-of-a-failed-claim
  claim: A claim that cannot be logged fails a microtask later, so a cancel in its tick comes first
  duties: [cancellation, pre-step]
  when: [{at: {agent/status: {status: running}}, do: [fail_to_log: agent/inbox/spliced]}]
  do: [create, followup: Go, cancel, idle]
  expect: [turn/end: {reason: {kind: aborted}}]
  never: [agent/error]

- name: cancel-as-input-is-logged
  claim: A cancel while a step's input is logged still logs the rest of it, and sends nothing
  duties: [cancellation, request]
  model: [say: Done]
  when: [{at: {user/message: {contains: Second}}, do: [cancel: {keepInbox: true}]}]
  do: [create, ask: First, context: Changed, ask: Second]
  expect: [user/message: {contains: Changed}, turn/end: {turn: 2, reason: {kind: aborted}}]

- name: cancel-during-stream
  claim: A cancelled stream keeps its text and drops its calls; with nothing visible it is an attempt
  duties: [cancellation, stream]
  model: [{say: Half, calls: [probe], fault: hang}, {say: Unseen, fault: hang}, say: Done]
  when:
    - at: {agent/assistant-stream: {frame: {chunk: {type: tool-call-delta}}}}
      do: [cancel]
    - at: {agent/assistant-stream: {frame: {chunk: {type: block-start, blockType: text}}}}
      nth: 2
      do: [cancel]
  do: [create, ask: First, ask: Second, ask: Third]
  expect:
    - assistant/message: {interrupted: true, message: {content: [text: Half]}}
    - assistant/attempt: {turn: 2}
    - turn/end: {turn: 3, reason: {kind: completed}}

- name: cancel-during-backoff
  claim: A cancel while a retry waits ends the turn aborted, with no error
  duties: [cancellation, stream]
  model: [status: 500]
  when: [{at: llm/retry, do: [cancel: {keepInbox: true}]}]
  do: [create, ask: Go]
  expect: [llm/retry, turn/end: {reason: {kind: aborted}}]
  never: [llm/retry-started, agent/error]

- name: cancel-before-any-call
  claim: Calls that a cancel keeps from starting all get results, and the next request is accepted
  duties: [cancellation, tools]
  model: [calls: [parallel_probe, parallel_probe, probe], say: Done]
  when: [{at: {agent/assistant-stream: {frame: {type: end}}}, do: [cancel]}]
  do: [create, ask: Go, ask: Again]
  expect:
    - tool/result: {callId: call_1, error: {code: ABORTED_BEFORE_DISPATCH}}
    - tool/result: {callId: call_3, error: {code: ABORTED_BEFORE_DISPATCH}}
    - turn/end: {turn: 2, reason: {kind: completed}}
  never: [tools/pre-execute]

- name: cancel-with-no-call-ended
  claim: Running calls are aborted and waiting ones skipped, and the next request is accepted
  duties: [cancellation, tools]
  model: [calls: [parallel_probe, parallel_probe, probe], say: Done]
  when:
    - {at: {probe/run: {callId: call_1}}, do: [wait_for_abort]}
    - {at: {probe/run: {callId: call_2}}, do: [wait: {probe/run: {callId: call_1}}, cancel]}
  do: [create, ask: Go, ask: Again]
  expect:
    - tool/result: {callId: call_1, error: {code: ABORTED}}
    - tool/result: {callId: call_2, error: {code: ABORTED}}
    - tool/result: {callId: call_3, error: {code: ABORTED_BEFORE_DISPATCH}}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: cancel-with-some-calls-ended
  claim: Finished calls keep their results, and context from an aborted one is kept
  duties: [cancellation, tools]
  model: [calls: [parallel_probe, parallel_probe, probe], say: Done]
  when:
    - at: {probe/run: {callId: call_2}}
      do: [wait: {tool/result: {callId: call_1}}, add_context: Left behind, cancel]
  do: [create, ask: Go, ask: Again]
  expect:
    - tool/result: {callId: call_1, message: {isError: false}}
    - tool/result: {callId: call_2, error: {code: ABORTED}}
    - tool/result: {callId: call_3, error: {code: ABORTED_BEFORE_DISPATCH}}
    - agent/pre-step: {turn: 2, messages: [contains: Left behind, contains: Again]}

- name: cancel-with-all-calls-ended
  claim: A cancel at the last result keeps every result and makes no further request
  duties: [cancellation, tools]
  model: [calls: [parallel_probe, parallel_probe], say: Done]
  when: [{at: {tool/result: {callId: call_2}}, do: [cancel: {keepInbox: true}]}]
  do: [create, ask: Go, ask: Again]
  expect:
    - tool/result: {callId: call_2, message: {isError: false}}
    - turn/end: {turn: 1, reason: {kind: aborted}}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: cancel-while-stopping
  claim: A cancel during agent/turn-stopping turns a finished answer into an aborted turn
  duties: [cancellation, boundaries]
  model: [say: Done]
  when: [{at: agent/turn-stopping, do: [cancel]}]
  do: [create, ask: Go]
  expect: [assistant/message, turn/end: {reason: {kind: aborted}}]

- name: cancel-keeps-inbox
  claim: With keepInbox, queued input survives and waits for a wake-up
  duties: [cancellation]
  model: [calls: [probe], say: One, say: Two]
  when: [{at: probe/run, do: [followup: Queued, steer: Steered, cancel: {keepInbox: true}]}]
  do: [create, ask: Go, observe, ask: Wake]
  expect:
    - observed: {status: idle, nextStep: [contains: Steered], nextTurn: [contains: Queued]}
    - agent/pre-step: {turn: 2, messages: [contains: Steered, contains: Queued]}
  never: [agent/inbox/discarded]

- name: steer-after-cancel
  claim: A steer in the tick of a cancel becomes the next turn, which starts by itself
  duties: [cancellation, boundaries]
  model: [calls: [probe], say: Done]
  when: [{at: probe/run, do: [cancel, steer: Instead]}]
  do: [create, ask: Go]
  expect:
    - agent/inbox/spliced: {target: next-turn, contains: Instead}
    - turn/end: {reason: {kind: aborted}}
    - agent/status: {status: idle}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: second-cancel
  claim: The first cause stands, and a second cancel drops the wake-up that was latched between them
  duties: [cancellation]
  model: [calls: [probe]]
  when: [{at: probe/run, do: [cancel: {kind: parent}, followup: Dropped, cancel]}]
  do: [create, cancel, ask: Go]
  expect: [agent/inbox/discarded: {contains: Dropped}, turn/end: {reason: {reason: {kind: parent}}}]
  never: [turn/start: {turn: 2}]

- name: maintenance-latches-input
  claim: Maintenance reads as idle, admits no second job, and holds a followup until it ends
  duties: [cancellation, boundaries]
  model: [say: Done]
  do:
    - create
    - maintenance: [wait: {mark: {name: release}}]
    - followup: Waiting
    - observe
    - fails: [maintenance: []]
    - mark: release
    - idle
  expect: [observed: {status: idle, nextTurn: [contains: Waiting]}, failed, mark, turn/start]

- name: maintenance-cancelled
  claim: A cancel aborts maintenance, and a running agent refuses it
  duties: [cancellation]
  model: [say: Done]
  do:
    - create
    - maintenance: [wait_for_abort, mark: aborted]
    - followup: Dropped
    - cancel
    - idle
    - followup: Go
    - background: [fails: [maintenance: []]]
  expect: [agent/inbox/discarded, mark, turn/start: {turn: 1}, failed, turn/end]

- name: cancel-after-the-answer
  claim: A cancel one microtask after the last answer is logged still aborts the turn
  duties: [cancellation, boundaries]
  model: [say: Done]
  when: [{at: assistant/message, do: [microtask, cancel]}]
  do: [create, ask: Go]
  expect: [step/end, turn/end: {reason: {kind: aborted}}]
  never: [agent/turn-stopping]

- name: cancel-while-a-call-is-vetted
  claim: A cancel during a call's policy check keeps it, and those after it, from running
  duties: [cancellation, tools]
  model: [calls: [parallel_probe, parallel_probe], say: Done]
  when: [{at: tools/pre-execute, do: [cancel]}]
  do: [create, ask: Go, ask: Again]
  expect:
    - tool/result: {callId: call_1, error: {code: ABORTED_BEFORE_DISPATCH}}
    - tool/result: {callId: call_2, error: {code: ABORTED_BEFORE_DISPATCH}}
  never: [probe/run]

- name: followup-on-error
  claim: Input from the listener of agent/error is queued, and wakes nobody
  duties: [cancellation, boundaries]
  model: [status: 400]
  when: [{at: agent/error, do: [followup: Try again]}]
  do: [create, ask: Go]
  expect: [turn/end: {reason: {kind: error}}, observed: {nextTurn: [contains: Try again]}]

- name: followup-after-aborted-turn
  claim: A followup one microtask after an aborted turn's end is latched and served
  duties: [cancellation, boundaries]
  model: [calls: [probe], say: Done]
  when: [{at: probe/run, do: [cancel]}, {at: turn/end, do: [microtask, followup: Instead]}]
  do: [create, ask: Go]
  expect: [turn/end: {reason: {kind: aborted}}, turn/end: {turn: 2, reason: {kind: completed}}]

- name: maintenance-at-idle-after-a-cancel
  claim: A prompt sent after a cancel still runs when maintenance starts as the agent goes idle
  duties: [cancellation, boundaries]
  model: [calls: [probe], say: Done]
  when:
    - {at: probe/run, do: [cancel, followup: Next]}
    - {at: {agent/status: {status: idle}}, do: [maintenance: [microtask]]}
  do: [create, ask: Go, idle]
  expect: [turn/end: {turn: 2, reason: {kind: completed}}]

- name: cancel-as-a-turn-ends
  claim: A cancel that keeps the inbox, from the listener of turn/end, does not reach the next turn
  duties: [cancellation, boundaries]
  model: [say: One, say: Two]
  when: [{at: turn/end, do: [cancel: {keepInbox: true}]}]
  do: [create, followup: First, ask: Second]
  expect: [turn/end: {turn: 2, reason: {kind: completed}}]

- name: cancel-just-after-a-turn
  claim: One microtask after turn/end, that cancel stops the next turn before it opens
  duties: [cancellation, boundaries]
  model: [say: One]
  when: [{at: turn/end, do: [microtask, cancel: {keepInbox: true}]}]
  do: [create, followup: First, ask: Second]
  expect: [turn/end: {turn: 1}, observed: {nextTurn: [contains: Second]}]
  never: [turn/start: {turn: 2}]

- name: cancel-soon-after-a-turn
  claim: Two microtasks after turn/end, that cancel finds the next turn open
  duties: [cancellation, boundaries]
  model: [say: One]
  when: [{at: turn/end, do: [microtask, microtask, cancel: {keepInbox: true}]}]
  do: [create, followup: First, ask: Second]
  expect: [turn/end: {turn: 2, reason: {kind: aborted}}]

- name: maintenance-woken-after-a-cancel
  claim: A prompt sent to cancelled maintenance runs after it, unless another cancel empties the inbox
  duties: [cancellation]
  model: [say: Done]
  do:
    - create
    - maintenance: [microtask]
    - cancel
    - followup: Dropped
    - cancel
    - idle
    - maintenance: [microtask]
    - cancel
    - ask: Kept
  expect: [agent/inbox/discarded: {contains: Dropped}, agent/pre-step: {turn: 1, contains: Kept}]
