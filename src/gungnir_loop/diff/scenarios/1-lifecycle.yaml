- name: create-and-dispose
  claim: Set-up runs before the agent is published, and a second dispose does nothing
  duties: [lifecycle]
  model: [say: Done]
  do: [create: {setup: [observe]}, ask: Go, observe, dispose, dispose, observe]
  expect:
    - observed: {registered: false}
    - session/created
    - agent/created: {source: startup}
    - observed: {registered: true, turnBoundary: {lastTurn: 1, openTurnStartSeq: null}}
    - agent/disposed
    - session/disposed
    - observed: {registered: false}

- name: input-during-setup
  claim: A message sent during set-up waits until the agent is published
  duties: [lifecycle, boundaries]
  model: [say: Done]
  do: [create: {setup: [followup: Early]}, idle]
  expect: [agent/created, turn/start, user/message: {contains: Early}, turn/end]

- name: failed-setup
  claim: A set-up that throws is rolled back, and its session id is free again
  duties: [lifecycle]
  model: [say: Done]
  do:
    - fails: [create: {setup: [followup: Never run, throw: set-up failed]}]
    - create
    - ask: Go
  expect: [failed: {message: set-up failed}, agent/created, turn/end: {turn: 1}]
  never: [user/message: {contains: Never run}]

- name: aborted-setup
  claim: The caller's signal ends a set-up that is still waiting
  duties: [lifecycle, cancellation]
  do:
    - fails: [create: {setup: [abort_setup, wait: {mark: {name: never}}]}]
    - create
  expect: [failed: {message: set-up aborted}, agent/created]

- name: failed-announcement
  claim: A listener that throws on agent/created undoes the publication
  duties: [lifecycle]
  when: [{at: agent/created, do: [throw: refused]}]
  do: [fails: [create]]
  expect: [agent/created, agent/disposed, session/disposed, failed: {message: refused}]

- name: refused-creation
  claim: A bad option or a taken id is refused and harms no live agent
  duties: [lifecycle]
  model: [say: Done]
  do: [fails: [create: {maxTokens: 0.5}], create, fails: [create], ask: Go]
  expect: [failed: {name: TypeError}, agent/created, failed, turn/end: {reason: {kind: completed}}]

- name: dispose-during-tool
  claim: Disposal in the middle of a tool closes the turn before the agent goes
  duties: [lifecycle, cancellation, tools]
  model: [calls: [probe, probe]]
  when: [{at: probe/run, do: [background: [dispose], wait_for_abort]}]
  do: [create, followup: Go, followup: Queued, wait: session/disposed]
  expect:
    - agent/inbox/discarded: {contains: Queued}
    - tool/result: {callId: call_1, error: {code: ABORTED}}
    - tool/result: {callId: call_2, error: {code: ABORTED_BEFORE_DISPATCH}}
    - turn/end: {reason: {kind: aborted, reason: {kind: disposed}}}
    - agent/disposed

- name: dispose-during-stream
  claim: Disposal in the middle of a stream keeps the text so far, and later input starts nothing
  duties: [lifecycle, cancellation, stream]
  model: [{say: Half, fault: hang}]
  when:
    - at: {agent/assistant-stream: {frame: {chunk: {type: text-delta}}}}
      do: [background: [dispose], followup: Too late]
  do: [create, followup: Go, wait: session/disposed]
  expect:
    - assistant/message: {interrupted: true}
    - turn/end: {reason: {reason: {kind: disposed}}}
    - agent/disposed
  never: [turn/start: {turn: 2}]

- name: dispose-in-the-same-tick
  claim: Disposal in the tick of the first message closes the turn that the message opened
  duties: [lifecycle, cancellation]
  do: [create, followup: Go, dispose]
  expect: [turn/start, turn/end: {reason: {reason: {kind: disposed}}}, agent/disposed]
  never: [step/start]

- name: owner-unloads
  claim: Unloading the plugin that made an agent tears the agent down in mid-turn
  duties: [lifecycle, cancellation]
  model: [calls: [probe]]
  when: [{at: probe/run, do: [wait_for_abort]}]
  do: [create, followup: Go, wait: probe/run, dispose_owner]
  expect: [turn/end: {reason: {reason: {kind: disposed}}}, agent/disposed, session/disposed]

- name: owner-unloads-during-creation
  claim: A creation whose owner goes at any stage fails, and leaves its session free
  duties: [lifecycle]
  when:
    - {at: {storage/create: {agent: stored}}, do: [background: [dispose_owner]]}
    - {at: {setup/commit: {agent: committed}}, do: [background: [dispose_owner]]}
    - {at: {session/created: {agent: entered}}, do: [background: [dispose_owner]]}
  lenient: true
  do:
    - create: {name: early, before: [dispose_owner]}
    - create: {name: stored}
    - create: {name: set-up, setup: [background: [dispose_owner], microtask]}
    - create: {name: committed}
    - create: {name: entered}
    - create: {name: set-up}
  expect: [failed, failed, failed, agent/created: {agent: set-up}]

- name: driver-unloads-during-creation
  claim: A caller that awaits the driver's unloading, and only then its creation, gets the failure
  duties: [lifecycle]
  lean: true
  do: [fails: [create: {meanwhile: [unload_driver, mark: unloaded]}]]
  expect: [mark: {name: unloaded}, failed, host/exit: {status: 0}]

- name: driver-unloads-during-setup
  claim: The same holds while the set-up is still waiting
  duties: [lifecycle]
  lean: true
  do:
    - fails:
        - create:
            setup: [mark: waiting, wait: {mark: {name: never}}]
            meanwhile: [wait: {mark: {name: waiting}}, unload_driver, mark: unloaded]
  expect: [mark: {name: unloaded}, failed, host/exit: {status: 0}]

- name: abort-during-creation
  claim: The caller's abort at any stage ends a creation, and the log that was opened is closed
  duties: [lifecycle, cancellation]
  when:
    - {at: {storage/create: {agent: stored}}, do: [abort_setup]}
    - {at: {setup/commit: {agent: committed}}, do: [abort_setup]}
    - {at: {session/created: {agent: entered}}, do: [abort_setup]}
    - {at: {agent/created: {agent: announced}}, do: [abort_setup]}
  do:
    - fails: [create: {name: early, before: [abort_setup: no error]}]
    - fails: [create: {name: stored}]
    - fails: [create: {name: committed}]
    - fails: [create: {name: entered}]
    - fails: [create: {name: announced}]
  expect:
    - storage/close: {agent: stored}
    - storage/close: {agent: committed}
    - session/disposed: {agent: entered}
    - agent/disposed: {agent: announced}
  never: [agent/created: {agent: entered}]

- name: resume-is-given-up
  claim: A resume that is aborted or loses its owner while the log is read frees the log again
  duties: [lifecycle, resume]
  model: [say: One, say: Two]
  when:
    - {at: storage/read, do: [abort_setup]}
    - {at: storage/read, nth: 2, do: [background: [dispose_owner]]}
  do: [create, ask: Go, dispose, fails: [resume], fails: [resume], resume, ask: Again]
  expect: [failed, failed, agent/created: {source: resume}, turn/end: {turn: 2}]

- name: configured-agent-sees-the-service
  claim: The service agentLoop is there for the listeners of a configured agent
  duties: [lifecycle]
  lean: true
  settings: {agents: [{id: early, sessionId: configured-agent-sees-the-service.main}]}
  when: [{at: service/ready, do: []}, {at: agent/created, do: [observe]}]
  do: [wait: observed, use: main]
  expect: [service/ready: {agents: []}, agent/created, observed: {serviceActive: true}]

- name: configured-agents-with-no-storage
  claim: With no session storage, a plugin that waits for agentLoop finds the configured agents
  duties: [lifecycle]
  lean: true
  patch: [{id: session-persistence-jsonl, disabled: true}, {id: gungnir-scenarios, inject: [permissionPresets]}]
  settings:
    agents:
      - {id: one, sessionId: configured-agents-with-no-storage.main}
      - {id: two, sessionId: configured-agents-with-no-storage.other}
  when: [{at: service/ready, do: []}, {at: agent/created, do: [observe]}]
  do: [wait: service/ready, wait: {agent/created: {agent: other}}]
  expect: [service/ready: {agents: [main, other]}]

- name: configured-agents
  claim: Agents in the row's settings start with the host, and come back after a restart
  duties: [lifecycle, resume]
  lean: true
  model: [say: First, say: Second]
  settings:
    agents:
      - &fixed
        id: fixed
        sessionId: configured-agents.main
        provider: deepseek-official
        model: deepseek-flash
        maxTokens: 512
  do: [wait: agent/created, use: main, idle, ask: Go]
  restarts:
    - settings: {agents: [*fixed]}
      do: [wait: agent/created, use: main, idle, ask: Again]
  expect:
    - agent/created: {source: startup}
    - request/header: {reason: initial, header: {config: {maxTokens: 512}}}
    - agent/created: {source: resume}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: configured-agent-fails
  claim: A configured agent that cannot resume is reported, and the host goes on
  duties: [lifecycle, resume]
  lean: true
  model: [say: Done]
  settings: {agents: [{id: lost, resumeSessionId: configured-agent-fails.lost}]}
  do: [wait: agent-loop/config-start-failed, create, ask: Go]
  expect: [agent-loop/config-start-failed: {agent: lost}, turn/end: {reason: {kind: completed}}]

- name: agents-side-by-side
  claim: One agent's failure leaves another's running turn alone
  duties: [lifecycle, boundaries]
  model:
    - {to: Work, calls: [probe]}
    - {to: Break, status: 400, say: refused}
    - say: Done
  when: [{at: probe/run, do: [wait: {turn/end: {agent: other}}]}]
  do: [create, followup: Work, create: {name: other}, wait: probe/run, ask: Break]
  expect:
    - turn/end: {agent: other, reason: {kind: error}}
    - turn/end: {agent: main, initiator: main, reason: {kind: completed}}

- name: headless-completed
  claim: The headless runner prints the answer and exits 0 after real tools ran
  duties: [lifecycle, tools]
  model:
    - calls: [write: {file_path: note.txt, content: hello}]
    - calls: [bash: {description: Show it, command: cat note.txt}]
    - {reasoning: It is there, say: Done}
  headless: [Write a note]
  expect: [tool/result: {callId: call_2, contains: hello}, host/exit: {status: 0, stdout: "Done\n"}]

- name: headless-error
  claim: The headless runner exits 1 when the request is refused
  duties: [lifecycle, stream]
  lean: true
  model: [{status: 401, say: bad key}]
  headless: [Go]
  expect: [turn/end: {reason: {error: {code: AUTH}}}, host/exit: {status: 1}]

- name: interrupted-during-tool
  claim: SIGINT in the middle of a tool exits 130 and leaves a log that resumes
  duties: [lifecycle, cancellation, resume]
  model: [calls: [probe], say: Done]
  when: [{at: probe/run, do: [wait_for_abort]}]
  do: [create, followup: Go, wait: probe/run, signal: SIGINT]
  restarts: [do: [resume, ask: Continue]]
  expect: [host/exit: {status: 130}, turn/end: {turn: 2, reason: {kind: completed}}]

- name: interrupted-during-stream
  claim: SIGINT in the middle of a stream exits 130 and leaves a log that resumes
  duties: [lifecycle, cancellation, resume]
  model: [{say: Half, fault: hang}, say: Done]
  do:
    - create
    - followup: Go
    - wait: {agent/assistant-stream: {frame: {chunk: {type: block-end}}}}
    - signal: SIGINT
  restarts: [do: [resume, ask: Continue]]
  expect: [host/exit: {status: 130}, turn/end: {turn: 2, reason: {kind: completed}}]

- name: turn-from-the-setup-is-ahead-of-the-caller
  claim: A turn that the set-up queued and a listener cancels has ended when the creation returns
  duties: [lifecycle, cancellation]
  when: [{at: turn/start, do: [microtask, cancel]}]
  do: [create: {setup: [steer: Go]}, observe, idle]
  expect: [turn/end: {reason: {kind: aborted}}, observed]
