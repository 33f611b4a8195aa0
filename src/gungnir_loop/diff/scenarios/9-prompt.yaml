- name: prompt-variables
  claim: The driver provides the variables provider and model
  duties: [prompt]
  model: [say: Done]
  do: [create: {setup: [prompt: "Route {{provider}}/{{model}}."]}, ask: Go]
  expect: [system/message: {contains: Route deepseek-official/deepseek-flash.}]

- name: prompt-changes-in-history
  claim: A changed prompt is appended where the model can take that, until a new series folds it in
  duties: [prompt, request]
  model: [say: One, say: Two, say: Three]
  when: [{at: {agent/pre-step: {turn: 3}}, do: [amend: {startsRequestSeries: true}]}]
  do: [create, ask: First, prompt: Be brief., ask: Second, ask: Third]
  expect:
    - system/message: {turn: 2, surfaceOp: append, contains: Be brief.}
    - system/message: {turn: 3, surfaceOp: {op: replace}, message: {content: []}}
    - system/message: {turn: 3, surfaceOp: {op: replace}, contains: Be brief.}

- name: prompt-replaced-in-place
  claim: For a model that cannot take it in history, a changed prompt replaces the first one
  duties: [prompt, request]
  model: [calls: [probe], say: Done]
  when: [{at: probe/run, do: [prompt: Be brief.]}]
  do: [create: {provider: openai-wire, model: scripted}, ask: Go]
  expect:
    - system/message: {step: 2, surfaceOp: {op: replace}, contains: Be brief.}
    - request/header: {reason: series}

- name: prompt-emptied
  claim: An empty prompt keeps its place at the head of the history
  duties: [prompt]
  model: [say: One, say: Two, say: Three]
  do:
    - create: {setup: [whole_prompt: ""]}
    - ask: First
    - whole_prompt: Be brief.
    - ask: Second
    - whole_prompt: ""
    - ask: Third
  expect:
    - system/message: {turn: 1, message: {content: []}}
    - system/message: {turn: 2, contains: Be brief.}
    - system/message: {turn: 3, surfaceOp: {op: replace}, message: {content: []}}

- name: prompt-cannot-render
  claim: An unknown variable fails the step that it was assembled for
  duties: [prompt, boundaries]
  do: [create: {setup: [prompt: "{{nothing}}"]}, ask: Go]
  expect: [step/start, step/end, turn/end: {reason: {error: {contains: unknown prompt variable}}}]
  never: [agent/request]

- name: context-snapshots
  claim: The runtime context is logged when it changes, and only then
  duties: [prompt, pre-step]
  model: [calls: [probe], calls: [probe], say: Done]
  when: [{at: probe/run, do: [context: It is raining.]}]
  do: [create: {setup: [context: It is dry.]}, ask: Go]
  expect:
    - user/message: {source: {form: snapshot}, contains: It is dry.}
    - step/start: {step: 2}
    - user/message: {source: {form: snapshot}, contains: It is raining.}

- name: context-changes-after-pre-step
  claim: A context that changes while the request is prepared is logged as it then stands
  duties: [prompt, request]
  model: [say: Done]
  when: [{at: agent/request, do: [context: It is raining.]}]
  do: [create: {setup: [context: It is dry.]}, ask: Go]
  expect: [user/message: {contains: It is raining.}]
  never: [user/message: {contains: It is dry.}]
