- name: results-in-model-order
  claim: Parallel calls that finish backwards commit their results and contexts in model order
  duties: [tools]
  model: [calls: [parallel_probe, parallel_probe: {n: 2}, parallel_probe], say: Done]
  when:
    - {at: {probe/run: {callId: call_1}}, do: [wait: {probe/done: {callId: call_2}}, add_context: One]}
    - {at: {probe/run: {callId: call_2}}, do: [wait: {probe/done: {callId: call_3}}]}
    - {at: {probe/run: {callId: call_3}}, do: [add_context: Three]}
  do: [create, ask: Go]
  expect:
    - probe/done: {callId: call_3}
    - probe/done: {callId: call_1}
    - tool/result: {callId: call_1}
    - tool/result: {callId: call_3}
    - agent/pre-step: {messages: [contains: One, contains: Three]}

- name: more-calls-than-the-pool
  claim: Ten calls run at once, and the eleventh starts when any one of them ends
  duties: [tools]
  model:
    - calls:
        - &slow {parallel_probe: {slow: true}}
        - *slow
        - *slow
        - *slow
        - *slow
        - *slow
        - *slow
        - *slow
        - *slow
        - parallel_probe
        - parallel_probe
        - parallel_probe
    - say: Done
  when:
    - {at: {probe/run: {callId: call_10}}, do: [wait: {probe/run: {callId: call_9}}]}
    - at: {probe/run: {arguments: {slow: true}}}
      nth: every
      do: [wait: {probe/run: {callId: call_12}}]
  do: [create, ask: Go]
  expect:
    - probe/done: {callId: call_10}
    - tool/call: {callId: call_11}
    - probe/done: {callId: call_11}
    - tool/call: {callId: call_12}
    - tool/result: {callId: call_1}

- name: pool-setting
  claim: maxParallelToolCalls bounds the pool, and a live change holds from the next batch
  duties: [tools, lifecycle]
  lean: true
  settings: {maxParallelToolCalls: 1}
  model: [calls: [parallel_probe, parallel_probe], say: One, calls: [parallel_probe, parallel_probe], say: Two]
  when: [{at: {probe/run: {callId: call_3}}, do: [wait: {probe/done: {callId: call_4}}]}]
  do: [create, ask: First, settings: {maxParallelToolCalls: 2}, ask: Second]
  expect:
    - tool/result: {callId: call_1}
    - tool/call: {callId: call_2}
    - probe/done: {callId: call_4}
    - probe/done: {callId: call_3}

- name: barrier
  claim: An exclusive call waits for the calls before it, and holds up those after it
  duties: [tools]
  model: [calls: [parallel_probe, parallel_probe, probe, parallel_probe, parallel_probe], say: Done]
  when:
    - {at: {probe/run: {callId: call_1}}, do: [wait: {probe/done: {callId: call_2}}]}
    - {at: {probe/run: {callId: call_4}}, do: [wait: {probe/done: {callId: call_5}}]}
  do: [create, ask: Go]
  expect:
    - tool/result: {callId: call_2}
    - tool/call: {callId: call_3}
    - tool/result: {callId: call_3}
    - tool/call: {callId: call_4}

- name: reclassified-call
  claim: A call that turns exclusive after its batch began waits for the pool to drain
  duties: [tools]
  model: [calls: [parallel_probe, parallel_probe, parallel_probe, parallel_probe], say: Done]
  when: [{at: {tools/pre-execute: {callId: call_2}}, do: [make_probes_exclusive]}]
  do: [create, ask: Go]
  expect:
    - tool/call: {callId: call_2}
    - tool/result: {callId: call_1}
    - tool/result: {callId: call_2}
    - tool/call: {callId: call_3}
    - tool/result: {callId: call_3}
    - tool/call: {callId: call_4}

- name: host-tools
  claim: The host's own reads overlap, between a write and a command
  duties: [tools]
  model:
    - calls:
        - write: {file_path: a.txt, content: alpha}
        - read: {file_path: a.txt}
        - read: {file_path: missing.txt}
        - read: {file_path: a.txt, limit: 1}
        - bash: {description: Fail, command: exit 3}
    - say: Done
  do: [create, ask: Go]
  expect:
    - tool/result: {callId: call_2, contains: alpha}
    - tool/result: {callId: call_3, message: {isError: true}}
    - tool/result: {callId: call_5, contains: "exit code: 3"}

- name: calls-that-fail
  claim: Unknown, denied and throwing calls get error results, and the turn goes on
  duties: [tools]
  model: [calls: [no_such_tool, parallel_probe, parallel_probe, parallel_probe], say: Done]
  when:
    - {at: {tools/pre-execute: {callId: call_2}}, do: [deny: not allowed]}
    - {at: {probe/run: {callId: call_3}}, do: [throw: tool broke]}
  do: [create, ask: Go]
  expect:
    - tool/result: {callId: call_1, error: {code: UNKNOWN_TOOL}}
    - tool/result: {callId: call_2, contains: not allowed}
    - tool/result: {callId: call_3, contains: tool broke}
    - tool/result: {callId: call_4, message: {isError: false}}
    - turn/end: {reason: {kind: completed}}

- name: odd-arguments
  claim: Empty arguments reach the tool as an object, and broken JSON as text
  duties: [tools, stream]
  when:
    - at: llm/stream
      do:
        - stream:
            - {type: block-start, index: 0, blockType: tool-call}
            - {type: tool-call-delta, index: 0, id: empty, name: probe, argumentsDelta: ""}
            - {type: block-start, index: 1, blockType: tool-call}
            - {type: tool-call-delta, index: 1, id: broken, name: probe, argumentsDelta: '{"a":'}
            - {type: finish, reason: {kind: tool-calls}}
    - {at: {probe/run: {callId: broken}}, do: [conclude_turn]}
  do: [create, ask: Go]
  expect: [probe/run: {callId: empty}, probe/run: {arguments: '{"a":'}]

- name: concludes-turn
  claim: A concluding call ends the turn once the rest of its batch has run
  duties: [tools, boundaries]
  model: [calls: [probe, parallel_probe, parallel_probe]]
  when: [{at: probe/run, do: [conclude_turn]}]
  do: [create, ask: Go]
  expect: [tool/result: {callId: call_3}, agent/turn-stopping, turn/end: {reason: {kind: completed}}]

- name: concludes-turn-with-context
  claim: Context added by a concluding call still gets its step
  duties: [tools, boundaries]
  model: [calls: [probe], say: Done]
  when: [{at: probe/run, do: [conclude_turn, add_context: Read this]}]
  do: [create, ask: Go]
  expect: [step/start: {turn: 1, step: 2}, user/message: {contains: Read this}]

- name: scheduler-fails-to-prepare
  claim: When the scheduler throws after a call is logged, each call gets a result
  duties: [tools, boundaries]
  model: [calls: [probe, probe, probe], say: Done]
  when: [{at: {scheduler/prepare: {callId: call_2}}, do: [throw: scheduler broke]}]
  do: [create, ask: Go, ask: Continue]
  expect:
    - tool/result: {callId: call_2, error: {code: TOOL_OUTCOME_UNKNOWN}}
    - tool/result: {callId: call_3, error: {code: TOOL_NOT_STARTED}}
    - turn/end: {reason: {error: {message: scheduler broke}}}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: scheduler-fails-in-flight
  claim: When one dispatch throws, the calls in flight drain before the step closes
  duties: [tools]
  model: [calls: [parallel_probe, parallel_probe, probe], say: Done]
  when:
    - at: {scheduler/dispatch: {callId: call_1}}
      do: [wait: {probe/run: {callId: call_2}}, mark: failing, throw: scheduler broke]
    - {at: probe/run, do: [wait: mark]}
  do: [create, ask: Go, ask: Continue]
  expect:
    - probe/done: {callId: call_2}
    - tool/result: {callId: call_1, error: {code: TOOL_OUTCOME_UNKNOWN}}
    - tool/result: {callId: call_2, error: {code: TOOL_OUTCOME_UNKNOWN}}
    - tool/result: {callId: call_3, error: {code: TOOL_NOT_STARTED}}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: scheduler-fails-to-commit
  claim: A result that cannot be finalized is replaced by one that says its outcome is unknown
  duties: [tools]
  model: [calls: [probe], say: Done]
  when: [{at: scheduler/finalize, do: [throw: scheduler broke]}]
  do: [create, ask: Go, ask: Continue]
  expect:
    - probe/done
    - tool/result: {error: {code: TOOL_OUTCOME_UNKNOWN}}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: scheduler-fails-as-the-pool-fills
  claim: No further call starts once a dispatch has failed
  duties: [tools]
  model: [calls: [parallel_probe, parallel_probe, parallel_probe]]
  when: [{at: scheduler/dispatch, nth: 2, do: [throw: no dispatch]}]
  do: [create, ask: Go]
  expect: [turn/end: {reason: {error: {message: no dispatch}}}]
  never: [tools/pre-execute: {callId: call_3}]

- name: microtasks-between-calls
  claim: A listener that defers by microtasks from a result acts before the next exclusive call
  duties: [tools]
  model: [calls: [probe, probe], say: Done]
  when: [{at: tool/result, do: [microtask, microtask, microtask, mark: deferred]}]
  do: [create, ask: Go]
  expect: [tool/result, mark, tool/call: {callId: call_2}]

- name: microtask-between-calls-that-never-start
  claim: After an early cancel, a microtask passes between the first exclusive call's result and the rest
  duties: [tools, cancellation]
  model: [calls: [probe, probe]]
  when:
    - {at: {agent/assistant-stream: {frame: {type: end}}}, do: [cancel]}
    - {at: tool/result, do: [microtask, mark: deferred]}
  do: [create, ask: Go]
  expect: [tool/result, mark, tool/call: {callId: call_2}]
