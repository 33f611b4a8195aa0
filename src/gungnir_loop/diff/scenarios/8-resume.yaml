- name: resume
  claim: A resumed agent goes on with the next turn, under a header that says resume
  duties: [resume, request, lifecycle]
  model: [say: One, say: Two]
  do: [create: {reasoningEffort: low}, ask: First, dispose, resume, ask: Second]
  expect:
    - agent/created: {source: resume}
    - turn/start: {turn: 2}
    - request/header: {reason: resume, header: {config: {reasoningEffort: low}}}

- name: resume-with-changes
  claim: A resume with another model, tool set and prompt logs each change
  duties: [resume, request, prompt]
  model: [say: One, say: Two]
  do:
    - create
    - ask: First
    - dispose
    - resume: {model: deepseek-v4-pro, setup: [tool: {name: extra}]}
    - ask: Second
  expect:
    - system/message: {surfaceOp: {op: replace}, contains: deepseek-v4-pro}
    - request/header: {reason: resume}
    - developer/message: {contains: extra}

- name: one-writer
  claim: A live session and a missing one cannot be resumed, and a failed resume frees its session
  duties: [resume, lifecycle]
  model: [say: One, say: Two]
  do:
    - create
    - ask: First
    - fails: [resume]
    - fails: [resume: {name: missing}]
    - dispose
    - fails: [resume: {setup: [throw: set-up failed]}]
    - resume
    - ask: Second
  expect: [failed, failed, failed: {message: set-up failed}, turn/end: {turn: 2}]

- name: fork
  claim: A fork starts from its parent's history, and both go on by themselves
  duties: [resume]
  model: [say: Shared, say: In the fork, say: In the parent]
  do: [create, ask: First, create: {name: fork, fork: turn/end}, ask: Left, use: main, ask: Right]
  expect:
    - session/end-seed: {agent: fork}
    - request/header: {agent: fork, reason: resume}
    - turn/end: {agent: fork, turn: 2}
    - turn/end: {agent: main, turn: 2}

- name: fork-in-mid-turn
  claim: A fork taken during a tool call gets a closed turn, while the parent's call goes on
  duties: [resume, tools]
  model: [calls: [probe, probe], say: In the fork, say: In the parent]
  when: [{at: probe/run, do: [wait: {turn/end: {agent: fork, turn: 2}}]}]
  do: [create, followup: Go, wait: probe/run, create: {name: fork, fork: tool/call}, ask: Left]
  expect:
    - turn/end: {agent: fork, reason: {kind: forked}}
    - turn/end: {agent: fork, turn: 2, reason: {kind: completed}}
    - turn/end: {agent: main, reason: {kind: completed}}

- name: crash-in-a-batch-of-writes
  claim: After a kill, resume repairs the turn, rebuilds the inbox and runs nothing twice
  duties: [resume, tools, boundaries]
  model:
    - calls:
        - bash: {description: Append, command: echo one >> ran.txt}
        - probe
        - bash: {description: Append, command: echo three >> ran.txt}
    - calls: [bash: {description: Count, command: "echo ran: $(cat ran.txt)."}]
    - say: One
    - say: Two
  when: &crash [{at: probe/run, do: [followup: Queued, signal: SIGKILL]}]
  do: [create, ask: Go]
  restarts: [do: [resume, observe, ask: Continue]]
  expect:
    - host/exit: {status: -9}
    - tool/result: {callId: call_2, error: {code: TOOL_OUTCOME_UNKNOWN}}
    - tool/result: {callId: call_3, error: {code: TOOL_NOT_STARTED}}
    - turn/end: {reason: {kind: interrupted}}
    - observed: {status: idle, nextTurn: [contains: Queued]}
    - tool/result: {callId: call_4, contains: "ran: one."}

- name: crash-during-stream
  claim: A kill in the middle of a stream is repaired by the stock driver, whichever driver died
  duties: [resume, stream]
  model: [{say: Half, fault: hang}, say: Done]
  when: [{at: {agent/assistant-stream: {frame: {chunk: {type: text-delta}}}}, do: [signal: SIGKILL]}]
  do: [create, ask: Go]
  restarts: [{driver: stock, do: [resume, ask: Continue]}]
  expect:
    - host/exit: {status: -9}
    - step/end
    - turn/end: {reason: {kind: interrupted}}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: stock-resumes-gungnir
  claim: The stock driver resumes Gungnir's log as it does its own
  duties: [resume]
  model: &two-hosts [calls: [probe], say: One, say: Two]
  do: [create, ask: First]
  restarts: [{driver: stock, do: [resume, ask: Second]}]
  expect: &resumed
    - host/exit: {status: 0}
    - request/header: {reason: resume}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: gungnir-resumes-stock
  claim: Gungnir resumes the stock driver's log as that does itself
  duties: [resume]
  model: *two-hosts
  driver: stock
  do: [create, ask: First]
  restarts: [do: [resume, ask: Second]]
  expect: *resumed

- name: gungnir-repairs-stock
  claim: Gungnir repairs a turn in which the stock driver was killed
  duties: [resume, tools]
  model: *two-hosts
  driver: stock
  when: *crash
  do: [create, ask: Go]
  restarts: [do: [resume, ask: Continue]]
  expect:
    - host/exit: {status: -9}
    - tool/result: {error: {code: TOOL_OUTCOME_UNKNOWN}}
    - turn/end: {turn: 3, reason: {kind: completed}}

- name: subagent
  claim: A subagent runs on the same driver, and its answer reaches the parent
  duties: [resume, lifecycle, tools]
  model:
    - say: Remembered
    - calls: [subagent_fork: {description: Look, prompt: The child's task}]
    - {to: The child's task, say: The child's answer}
    - say: Waiting
    - say: Done
  when:
    - at: {agent/pre-step: {contains: The child's task}}
      do: [wait: {mark: {name: parent idle}}]
  do:
    - create
    - ask: First
    - ask: Delegate
    - mark: parent idle
    - wait: {turn/end: {agent: main, turn: 3}}
  expect:
    - subagent/catalog
    - assistant/message: {contains: The child's answer}
    - user/message: {agent: main, contains: The child's answer}
