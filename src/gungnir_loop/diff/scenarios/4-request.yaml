- name: agent-options
  claim: The agent's own limits replace the adapter's defaults, and one header serves every step
  duties: [request]
  model: [calls: [probe], say: Done]
  do: [create: {maxTokens: 777, reasoningEffort: low}, ask: Go]
  expect: [request/header: {reason: initial, header: {config: {maxTokens: 777, reasoningEffort: low}}}]
  never: [request/header: {reason: change}]

- name: model-changes
  claim: A model chosen by agent/request is logged once and holds for later steps
  duties: [request, prompt]
  model: [calls: [probe], calls: [probe], say: Done]
  when: [{at: {agent/request: {step: 2}}, do: [amend: {model: deepseek-v4-pro}]}]
  do: [create, ask: Go]
  expect:
    - request/header: {reason: change, header: {config: {model: deepseek-v4-pro}}}
    - request/context: {model: deepseek-v4-pro, systemPromptUpdate: null}
    - step/start: {step: 3}
    - llm/stream: {model: deepseek-v4-pro}

- name: provider-changes
  claim: A conversation moves to another provider in mid-turn
  duties: [request, stream]
  model: [calls: [probe], say: Done]
  when: [{at: {agent/request: {step: 2}}, do: [amend: {provider: openai-wire, model: scripted}]}]
  do: [create, ask: Go]
  expect: [request/context: {provider: openai-wire}, turn/end: {reason: {kind: completed}}]

- name: tool-set-changes
  claim: Tools that come and go are logged in a new header and told to the model
  duties: [request, tools]
  model: [calls: [probe], calls: [extra], say: Done]
  when:
    - {at: {probe/run: {name: probe}}, do: [tool: {name: extra}]}
    - {at: {probe/run: {name: extra}}, do: [tool: {name: extra, present: false}]}
  do: [create, ask: Go]
  expect:
    - request/header: {reason: change}
    - developer/message: {message: {content: [{type: tool-addition, toolName: extra}]}}
    - developer/message: {message: {content: [{type: tool-removal, toolName: extra}]}}

- name: new-request-series
  claim: A pre-step listener can start a new request series
  duties: [request, pre-step]
  model: [say: One, say: Two]
  when: [{at: {agent/pre-step: {turn: 2}}, do: [amend: {startsRequestSeries: true}]}]
  do: [create, ask: First, ask: Second]
  expect: [request/header: {reason: initial}, request/header: {reason: series}]

- name: request-listener-throws
  claim: A failure while the request is prepared logs none of the step's input
  duties: [request, boundaries]
  model: [say: Done]
  when: [{at: agent/request, do: [throw: no request]}]
  do: [create, ask: Lost, ask: Go]
  expect: [step/end, turn/end: {reason: {error: {message: no request}}}, turn/end: {turn: 2}]
  never: [user/message: {contains: Lost}]

- name: no-route
  claim: A request with no model ends the turn with an error
  duties: [request]
  when: [{at: agent/request, do: [amend: {model: ""}]}]
  do: [create, ask: Go]
  expect: [turn/end: {reason: {error: {code: UNKNOWN}}}]
  never: [llm/stream]

- name: unknown-provider
  claim: A provider with no adapter fails in the stream, after the request is logged
  duties: [request, stream]
  do: [create: {provider: nobody}, ask: Go]
  expect: [request/header, assistant/attempt, turn/end: {reason: {error: {code: NO_ADAPTER}}}]

- name: unsupported-effort
  claim: An option that the adapter refuses ends the turn before anything is sent
  duties: [request]
  do: [create: {reasoningEffort: heroic}, ask: Go]
  expect: [agent/error, turn/end: {reason: {kind: error}}]
  never: [request/header]

- name: manual-compaction
  claim: After compaction the next request starts a series, and a message sent meanwhile waits
  duties: [request, prompt, cancellation]
  model:
    - say: &long >-
        This answer is long enough that a summary is shorter than the history which it replaces.
    - {say: *long, reasoning: *long}
    - say: Done
  when: [{at: compaction/start, do: [microtask, followup: Meanwhile]}]
  do: [create, ask: *long, ask: *long, compact, idle]
  expect:
    - agent/inbox/inserted: {contains: Meanwhile, status: idle}
    - compaction/summary
    - compaction/end
    - user/message: {source: {kind: runtime-context}}
    - request/header: {reason: series}

- name: compaction-on-overflow
  claim: A request that is too long is retried on compacted history, in the same step
  duties: [request, stream, prompt]
  model:
    - {say: *long, reasoning: *long}
    - {status: 400, say: The prompt is over the maximum context length}
    - say: Done
  do: [create, ask: *long, ask: Go on]
  expect:
    - agent/request-error: {failure: {code: CONTEXT_WINDOW_EXCEEDED}}
    - compaction/summary
    - request/header: {reason: series}
    - assistant/message: {turn: 2, step: 1}

- name: options-change-before-the-first-request
  claim: The agent's options count as they are when its first request is prepared, and no later
  duties: [request]
  model: [calls: [probe], say: Done]
  when:
    - {at: agent/pre-step, do: [options: {model: deepseek-v4-pro, maxTokens: 555}]}
    - {at: probe/run, do: [options: {model: deepseek-flash, maxTokens: 444}]}
  do: [create, ask: Go]
  expect: [llm/stream: {model: deepseek-v4-pro, maxTokens: 555}, step/start: {step: 2}]

- name: header-logged-by-a-plugin
  claim: The next request starts from a header that a plugin logged, between steps or between tries
  duties: [request]
  model: [calls: [probe], status: 500, say: Done]
  when:
    - {at: probe/run, do: [log_header: {model: deepseek-v4-pro}]}
    - {at: agent/request-error, do: [log_header: {temperature: 0.5}]}
  do: [create, ask: Go]
  expect:
    - llm/stream: {model: deepseek-v4-pro}
    - agent/request-error
    - llm/stream: {model: deepseek-v4-pro}

- name: header-logged-before-the-first-request
  claim: A header that a plugin logs first lends the agent's own first request its effort alone
  duties: [request]
  model: [say: Done]
  when:
    - at: agent/pre-step
      do:
        - log_header:
            {provider: deepseek-official, model: deepseek-flash, reasoningEffort: low, maxTokens: 9}
  do: [create, ask: Go]
  expect: [llm/stream: {reasoningEffort: low}]
  never: [llm/stream: {maxTokens: 9}]

- name: plugin-keeps-logging
  claim: A plugin that logs something each time a request is planned does not hold the request up
  duties: [request]
  model: [calls: [probe], say: Done]
  when: [{at: probe/run, do: [keep_logging]}]
  do: [create, ask: Go]
  expect: [step/start: {step: 2}, turn/end: {reason: {kind: completed}}]
