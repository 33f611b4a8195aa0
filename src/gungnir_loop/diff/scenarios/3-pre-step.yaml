- name: inject-while-idle
  claim: An injected message wakes nobody, and enters ahead of the next followup
  duties: [pre-step]
  model: [say: Done]
  do: [create, inject: Injected, idle, observe, ask: Go]
  expect:
    - observed: {status: idle, nextStep: [contains: Injected]}
    - agent/pre-step: {messages: [contains: Injected, contains: Go]}

- name: steer-while-idle
  claim: A steer to an idle agent opens a turn
  duties: [pre-step, boundaries]
  model: [say: Done]
  do: [create, steer: Steered]
  expect: [turn/start, user/message: {contains: Steered}, turn/end: {reason: {kind: completed}}]

- name: input-during-tool
  claim: While a tool runs, steer and inject join the next step and a followup waits for its turn
  duties: [pre-step, boundaries, tools]
  model: [calls: [probe], say: One, say: Two]
  when: [{at: probe/run, do: [followup: Later, steer: Steered, inject: Injected]}]
  do: [create, ask: Go]
  expect:
    - agent/pre-step: {turn: 1, step: 2, messages: [contains: Steered, contains: Injected]}
    - agent/pre-step: {turn: 2, step: 1, messages: [contains: Later]}

- name: steer-during-pre-step
  claim: A steer after the claim waits for the next step
  duties: [pre-step]
  model: [say: One, say: Two]
  when:
    - {at: agent/inbox/claimed, do: [steer: On claim]}
    - {at: agent/pre-step, do: [steer: On pre-step]}
    - {at: agent/request, do: [inject: On request]}
  do: [create, ask: Go]
  expect:
    - agent/pre-step: {step: 1, messages: [contains: Go]}
    - agent/pre-step:
        step: 2
        messages: [contains: On claim, contains: On pre-step, contains: On request]

- name: rejected-first-step
  claim: A rejected step ends the turn blocked, and queued input waits for a wake-up
  duties: [pre-step, boundaries]
  model: [say: One, say: Two]
  when: [{at: agent/pre-step, do: [reject]}]
  do: [create, followup: Refused, followup: Queued, idle, observe, ask: Wake]
  expect:
    - turn/end: {turn: 1, reason: {kind: blocked}}
    - observed: {nextTurn: [contains: Queued]}
    - turn/end: {turn: 3}
  never: [step/start: {turn: 1}]

- name: rejected-later-step
  claim: A step rejected after tool results ends the turn blocked
  duties: [pre-step, boundaries]
  model: [calls: [probe]]
  when: [{at: {agent/pre-step: {step: 2}}, do: [reject]}]
  do: [create, ask: Go]
  expect: [tool/result, step/end, turn/end: {reason: {kind: blocked}}]
  never: [agent/turn-stopping]

- name: rewritten-input
  claim: What agent/pre-step returns is what is logged, and the runtime context still enters
  duties: [pre-step, prompt]
  model: [say: Done]
  when: [{at: agent/pre-step, do: [amend: {messages: [Rewritten, Twice]}]}]
  do: [create, ask: Original]
  expect:
    - user/message: {contains: Rewritten}
    - user/message: {contains: Twice}
    - user/message: {source: {kind: runtime-context}}
  never: [user/message: {contains: Original}]

- name: emptied-input
  claim: A first step, or a prolonging one, with no input left makes no request
  duties: [pre-step, boundaries]
  model: [say: Done]
  when:
    - {at: {agent/pre-step: {turn: 1}}, do: [amend: {messages: []}]}
    - {at: agent/turn-stopping, do: [steer: Dropped]}
    - {at: {agent/pre-step: {turn: 2, step: 2}}, do: [amend: {messages: []}]}
  do: [create, ask: Dropped, ask: Go]
  expect:
    - turn/end: {turn: 1, reason: {kind: completed}}
    - turn/end: {turn: 2, reason: {kind: completed}}
  never: [step/start: {turn: 1}, step/start: {step: 2}]

- name: pre-step-throws
  claim: A failure in prompt assembly or in a pre-step listener ends the turn with an error
  duties: [pre-step, boundaries]
  model: [say: Done]
  when:
    - {at: system-prompt/assemble, do: [throw: no prompt]}
    - {at: agent/pre-step, do: [throw: no step]}
  do: [create, ask: First, ask: Second, ask: Third]
  expect:
    - agent/error: {turn: 1, step: 0}
    - turn/end: {reason: {error: {message: no prompt, code: UNKNOWN}}}
    - turn/end: {reason: {error: {message: no step}}}
    - turn/end: {turn: 3, reason: {kind: completed}}

- name: edited-inbox
  claim: Queued messages can be replaced and removed until they are claimed
  duties: [pre-step]
  model: [say: One, say: Two]
  do:
    - create
    - followup: Go
    - followup: Draft
    - followup: Unwanted
    - edit_inbox: {text: Draft, replacement: Final}
    - edit_inbox: {text: Unwanted}
  expect:
    - agent/inbox/discarded: {contains: Draft}
    - agent/inbox/discarded: {contains: Unwanted}
    - user/message: {contains: Final}

- name: steer-between-steps
  claim: A steer one microtask after a tool step's end has missed the next step's claim
  duties: [pre-step, boundaries]
  model: [calls: [probe], say: One, say: Two]
  when: [{at: step/end, do: [microtask, steer: Steered]}]
  do: [create, ask: Go]
  expect: [agent/pre-step: {step: 2, messages: []}, agent/pre-step: {step: 3, contains: Steered}]

- name: steer-after-the-last-result
  claim: A steer one microtask after the last tool result is in time for the next step
  duties: [pre-step, tools]
  model: [calls: [probe], say: Done]
  when: [{at: tool/result, do: [microtask, steer: Steered]}]
  do: [create, ask: Go]
  expect: [agent/pre-step: {step: 2, messages: [contains: Steered]}]

- name: spliced-inbox
  claim: A splice counts as an array's does, and one that would queue a message twice changes nothing
  duties: [pre-step]
  do:
    - create
    - splice_inbox: {target: next-step, start: 9, texts: [One, Two, Three]}
    - splice_inbox: {target: next-step, start: -2, count: 1}
    - fails: [splice_inbox: {target: next-turn, repeat: true}]
  expect:
    - agent/inbox/spliced: {start: 1, removedCount: 1, outcome: canceled}
    - agent/inbox/discarded: {contains: Two}
    - failed: {contains: already pending}
    - observed: {nextStep: [contains: One, contains: Three], nextTurn: []}
