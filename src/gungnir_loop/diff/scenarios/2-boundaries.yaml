- name: plain-answer
  claim: A turn opens and claims its message inside the followup call
  duties: [boundaries, pre-step, request, stream]
  model: [say: Done]
  do: [create, followup: Go, mark: returned]
  expect:
    - agent/status: {status: running}
    - turn/start
    - agent/inbox/claimed
    - mark
    - step/start
    - llm/stream: {marked: true, frozen: true, initiator: main}
    - step/end
    - agent/turn-stopping
    - turn/end: {reason: {kind: completed}}
    - agent/status: {status: idle}

- name: followups-in-one-tick
  claim: Each followup gets a turn of its own, with no idle between them
  duties: [boundaries, pre-step]
  model: [say: One, say: Two, say: Three]
  do: [create, followup: First, followup: Second, followup: Third]
  expect:
    - user/message: {contains: First}
    - turn/start: {turn: 2}
    - user/message: {contains: Second}
    - turn/start: {turn: 3}
    - user/message: {contains: Third}

- name: steer-in-the-same-tick
  claim: Input sent in the tick of a followup misses its first step and prolongs the turn
  duties: [boundaries, pre-step]
  model: [say: One, say: Two]
  do: [create, followup: Go, steer: Steered, inject: Injected]
  expect:
    - step/start: {turn: 1, step: 2}
    - user/message: {contains: Steered}
    - user/message: {contains: Injected}
  never: [turn/start: {turn: 2}]

- name: steer-during-stream
  claim: A steer that arrives while the last answer streams adds a step to the turn
  duties: [boundaries, stream]
  model: [say: One, say: Two]
  when: [{at: {agent/assistant-stream: {frame: {type: chunk}}}, do: [steer: Steered]}]
  do: [create, ask: Go]
  expect: [step/start: {turn: 1, step: 2}, user/message: {contains: Steered}]

- name: steer-after-step-end
  claim: A steer one microtask after the last step still prolongs the turn
  duties: [boundaries]
  model: [say: One, say: Two]
  when: [{at: step/end, do: [microtask, steer: Steered]}]
  do: [create, ask: Go]
  expect: [step/start: {turn: 1, step: 2}, user/message: {contains: Steered}]

- name: turn-stopping-prolongs
  claim: A listener of agent/turn-stopping prolongs the turn with a steer, and not with a followup
  duties: [boundaries]
  model: [say: One, say: Two, say: Three]
  when:
    - {at: agent/turn-stopping, do: [microtask, steer: More]}
    - {at: agent/turn-stopping, nth: 2, do: [followup: Next]}
  do: [create, ask: Go]
  expect:
    - agent/turn-stopping
    - step/start: {turn: 1, step: 2}
    - turn/start: {turn: 2}
    - user/message: {contains: Next}

- name: turn-stopping-throws
  claim: A listener that throws on agent/turn-stopping ends the turn with an error
  duties: [boundaries, cancellation]
  model: [say: One]
  when: [{at: agent/turn-stopping, do: [throw: no stopping]}]
  do: [create, ask: Go]
  expect: [agent/error: {turn: 1, step: 1}, turn/end: {reason: {error: {message: no stopping}}}]

- name: followup-after-turn-end
  claim: A followup one microtask after turn/end stays queued until the next wake-up
  duties: [boundaries]
  model: [say: One, say: Two, say: Three]
  when: [{at: turn/end, do: [microtask, followup: Just after]}]
  do: [create, ask: Go, observe, ask: Wake]
  expect:
    - agent/inbox/inserted: {contains: Just after, status: running}
    - observed: {status: idle, nextTurn: [contains: Just after]}
    - turn/end: {turn: 3}

- name: followup-on-idle
  claim: A followup from the listener of the idle status starts a turn that whenIdle waits for
  duties: [boundaries, cancellation]
  model: [say: One, say: Two]
  when: [{at: {agent/status: {status: idle}}, do: [followup: Again]}]
  do: [create, ask: Go, mark: idle]
  expect: [agent/status: {status: idle}, turn/end: {turn: 2}, mark]

- name: max-tokens
  claim: An answer that runs out of tokens ends the turn, and its calls do not run
  duties: [boundaries, stream]
  model: [{say: Cut sh, calls: [probe], stop: max_tokens}, say: Done]
  do: [create, ask: Go, ask: Go on]
  expect: [turn/end: {reason: {kind: max-tokens}}, turn/end: {reason: {kind: completed}}]
  never: [probe/run]

- name: max-tokens-is-sticky
  claim: A turn that hit max-tokens says so even when a later step completes
  duties: [boundaries]
  model: [{say: Cut sh, stop: max_tokens}, say: Done]
  when: [{at: agent/turn-stopping, do: [steer: Go on]}]
  do: [create, ask: Go]
  expect: [step/end: {step: 2}, turn/end: {turn: 1, reason: {kind: max-tokens}}]

- name: max-tokens-then-tools
  claim: After max-tokens, a step with tool calls does not lead to another
  duties: [boundaries, tools]
  model: [{say: Cut sh, stop: max_tokens}, calls: [probe]]
  when: [{at: agent/turn-stopping, do: [steer: Go on]}]
  do: [create, ask: Go]
  expect: [tool/result, turn/end: {reason: {kind: max-tokens}}]

- name: goal-rounds
  claim: A goal drives round after round, each a new request series, until its limit
  duties: [boundaries, request]
  model: [say: Round one, say: Round two]
  do:
    - create
    - goal: {objective: Keep going, maxGoalRounds: 2}
    - wait: {goal/change: {contains: round-limit}}
  expect:
    - user/message: {source: {kind: goal, round: 1}}
    - user/message: {source: {kind: goal, round: 2}}
    - request/header: {reason: series}
    - goal/change: {contains: round-limit}

- name: goal-round-cancelled
  claim: Cancelling a goal round stops the rounds
  duties: [boundaries, cancellation]
  model: [calls: [probe]]
  when: [{at: probe/run, do: [cancel]}]
  do: [create, goal: {objective: Keep going}, wait: {goal/change: {operation: pause}}]
  expect: [turn/end: {reason: {kind: aborted}}, goal/change: {operation: pause}]
  never: [turn/start: {turn: 2}]
