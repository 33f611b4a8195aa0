- name: reasoning-text-and-calls
  claim: Every chunk is a live frame, and the last frame names the logged message
  duties: [stream]
  model: [{reasoning: Thinking, say: "Saying é 🗡", calls: [probe], input_tokens: 321}, say: Done]
  do: [create, ask: Go]
  expect:
    - agent/assistant-stream: {frame: {type: start}}
    - agent/assistant-stream: {frame: {chunk: {type: reasoning-delta}}}
    - agent/assistant-stream: {frame: {chunk: {type: text-delta}}}
    - assistant/message: {usage: {inputTokens: 321}}
    - agent/assistant-stream: {frame: {type: end, outcome: {eventType: assistant/message}}}

- name: reasoning-only
  claim: An answer with no visible text completes the turn
  duties: [stream, boundaries]
  model: [reasoning: Only thinking, {say: Calling, stop: tool_use}]
  do: [create, ask: Go, ask: Again]
  expect:
    - turn/end: {turn: 1, reason: {kind: completed}}
    - turn/end: {turn: 2, reason: {kind: completed}}

- name: retry-succeeds
  claim: Each failed try is one attempt, and the input is logged once
  duties: [stream, request]
  model: [status: 500, status: 429, say: Done]
  do: [create, ask: Go]
  expect:
    - assistant/attempt
    - llm/retry: {retry: 1, failure: {code: SERVER}}
    - llm/retry: {retry: 2, failure: {code: RATE_LIMIT}}
    - assistant/message: {step: 1}

- name: retries-run-out
  claim: The last failure ends the turn, and a queued message waits for a wake-up
  duties: [stream, cancellation]
  model: [status: 500, status: 500, status: 503]
  do: [create, followup: Go, followup: Queued]
  expect:
    - agent/error: {error: {code: SERVER}}
    - turn/end: {reason: {error: {code: SERVER, status: 503}}}
    - observed: {nextTurn: [contains: Queued]}

- name: listener-retries
  claim: A listener can retry any failure; the retry sees a new context and model but no new input
  duties: [stream, request, prompt]
  model: [status: 400, say: One, say: Two]
  when:
    - {at: agent/request-error, do: [context: Changed, steer: Steered, retry]}
    - {at: agent/request, nth: 2, do: [amend: {model: deepseek-v4-pro}]}
  do: [create: {setup: [context: Original]}, ask: Go]
  expect:
    - assistant/attempt
    - user/message: {contains: Changed}
    - request/header: {reason: change}
    - assistant/message: {step: 1}
    - user/message: {contains: Steered}

- name: retry-listener-throws
  claim: A failure in agent/request-error replaces the request's own
  duties: [stream]
  model: [status: 500]
  when: [{at: agent/request-error, do: [throw: no recovery]}]
  do: [create, ask: Go]
  expect: [assistant/attempt, turn/end: {reason: {error: {message: no recovery}}}]

- name: dropped-connection
  claim: A connection that drops is an attempt, and is tried again
  duties: [stream]
  model: [fault: cut, say: Done]
  do: [create, ask: Go]
  expect: [assistant/attempt, llm/retry: {failure: {code: TRANSPORT}}, assistant/message]

- name: cut-stream
  claim: The text and calls of a stream that ends with no stop marker never enter the history
  duties: [stream]
  model: [{say: Half, calls: [probe], fault: no-stop}, say: Done]
  do: [create, ask: Go, ask: Again]
  expect: [assistant/attempt: {contains: Half}, turn/end: {reason: {kind: error}}, assistant/message]
  never: [probe/run, assistant/message: {contains: Half}]

- name: stream-without-finish
  claim: A third party's stream with no finish chunk counts as a normal stop
  duties: [stream]
  when:
    - at: llm/stream
      do:
        - stream:
            - &open {type: block-start, index: 0, blockType: text}
            - &half {type: text-delta, index: 0, text: Half}
  do: [create, ask: Go]
  expect: [assistant/message: {contains: Half, usage: null}, turn/end: {reason: {kind: completed}}]

- name: stream-throws
  claim: A stream that throws is logged as an attempt and is not retried
  duties: [stream]
  when:
    - {at: llm/stream, do: [stream: [*open, *half, throw: broken stream]]}
    - {at: llm/stream, nth: 2, do: [throw: no stream]}
  do: [create, ask: Go, ask: Again]
  expect:
    - assistant/attempt: {contains: Half}
    - turn/end: {reason: {error: {message: broken stream}}}
    - turn/end: {reason: {error: {message: no stream}}}
  never: [agent/request-error, assistant/attempt: {turn: 2}]

- name: openai-wire
  claim: Reasoning, calls, a retry and max-tokens on the OpenAI-compatible wire
  duties: [stream, request, tools]
  model:
    - {reasoning: Thinking, say: Looking, calls: [parallel_probe, parallel_probe, probe]}
    - status: 500
    - {say: Cut sh, stop: max_tokens}
  do: [create: {provider: openai-wire, model: scripted}, ask: Go]
  expect:
    - request/context: {provider: openai-wire}
    - probe/run: {name: probe}
    - llm/retry
    - turn/end: {reason: {kind: max-tokens}}

- name: openai-wire-cancelled
  claim: Cancelling on the OpenAI-compatible wire keeps the text so far
  duties: [stream, cancellation]
  model: [{say: Half, fault: hang}, say: Done]
  when: [{at: {agent/assistant-stream: {frame: {chunk: {type: text-delta}}}}, do: [cancel]}]
  do: [create: {provider: openai-wire, model: scripted}, ask: Go, ask: Again]
  expect: [assistant/message: {interrupted: true}, turn/end: {turn: 2, reason: {kind: completed}}]

- name: first-request-cannot-leave
  claim: A listener that throws as the first request is handed over ends the turn with no attempt
  duties: [stream, request]
  when: [{at: llm/stream, do: [throw: no stream]}]
  do: [create, ask: Go]
  expect: [request/header, turn/end: {reason: {error: {message: no stream}}}]
  never: [assistant/attempt]

- name: request-that-cannot-leave-uses-an-id
  claim: A request that never left still counts in the next attempt's id
  duties: [stream]
  model: [say: Done]
  when: [{at: llm/stream, do: [throw: no stream]}]
  do: [create, ask: Go, ask: Again]
  expect: [agent/assistant-stream: {frame: {attemptId: {contains: "main:2"}}}]

- name: error-finish-with-no-failure
  claim: A stream that finishes as an error or aborted, with no details, does not complete the turn
  duties: [stream]
  when:
    - {at: llm/stream, do: [stream: [{type: finish, reason: {kind: error}}]]}
    - {at: llm/stream, nth: 2, do: [stream: [*open, *half, {type: finish, reason: {kind: aborted}}]]}
  do: [create, ask: Go, ask: Again]
  expect: [turn/end: {reason: {kind: error}}, turn/end: {turn: 2, reason: {kind: error}}]
  never: [assistant/message]

- name: broken-stream-cannot-be-logged
  claim: When logging a broken stream fails too, the turn's error names both failures
  duties: [stream]
  when:
    - at: llm/stream
      do: [fail_to_log: assistant/attempt, stream: [*open, *half, throw: broken stream]]
  do: [create, ask: Go]
  expect:
    - agent/assistant-stream: {frame: {outcome: {kind: abandoned}}}
    - turn/end: {reason: {error: {contains: broken stream}}}

- name: reply-cannot-be-logged
  claim: A reply, a failed try or a cancelled reply that cannot be logged abandons its live stream
  duties: [stream, cancellation]
  model: [say: One, status: 500, {say: Half, fault: hang}]
  when:
    - {at: {agent/request: {turn: 1}}, do: [fail_to_log: assistant/message]}
    - {at: {agent/request: {turn: 2}}, do: [fail_to_log: assistant/attempt]}
    - at: {agent/assistant-stream: {frame: {chunk: {text: Half}}}}
      do: [fail_to_log: assistant/message, cancel]
  do: [create, ask: Go, ask: Again, ask: Once more]
  expect:
    - turn/end: {turn: 1, reason: {kind: error}}
    - turn/end: {turn: 2, reason: {kind: error}}
    - turn/end: {turn: 3}
  never: [assistant/message, assistant/attempt]
