# The shape of a scenario file. docs/internals/diff.md says what each key does.
type: array
minItems: 1
items:
  type: object
  required: [name, duties, expect]
  additionalProperties: false
  properties:
    name: &name {type: string, pattern: '^[a-z0-9][a-z0-9-]{0,63}$(?!\n)'}
    claim: &text {type: string}
    duties:
      type: array
      minItems: 1
      items:
        enum: [lifecycle, boundaries, pre-step, request, stream, tools, cancellation, resume, prompt]
    lenient: &flag {type: boolean}
    lean: *flag
    timeout: {type: number, exclusiveMinimum: 0, maximum: 3600}
    model:
      type: array
      items:
        type: object
        additionalProperties: false
        properties:
          to: *text
          say: *text
          reasoning: *text
          calls: {type: array, items: {$ref: '#/$defs/named'}}
          stop: *text
          status: {type: integer, minimum: 200, maximum: 599}
          fault: {enum: [cut, no-stop, hang, keep-alive]}
          input_tokens: &count {type: integer, minimum: 1}
    do: &actions {$ref: '#/$defs/actions'}
    when: &when
      type: array
      items:
        type: object
        required: [at, do]
        additionalProperties: false
        properties:
          at: &pattern {$ref: '#/$defs/named'}
          nth: {anyOf: [*count, const: every]}
          do: *actions
    headless: &headless {type: array, minItems: 1, items: *text}
    settings: &object {type: object}
    patch: &patch {type: array, items: *object}
    driver: &driver {const: stock}
    restarts:
      type: array
      items:
        type: object
        additionalProperties: false
        properties:
          do: *actions
          when: *when
          headless: *headless
          settings: *object
          patch: *patch
          driver: *driver
    expect: {type: array, minItems: 1, items: *pattern}
    never: {type: array, items: *pattern}
$defs:
  named:
    type: [string, object]
    minProperties: 1
    maxProperties: 1
    additionalProperties: *object
  actions:
    type: array
    items:
      if: {type: string}
      then:
        enum:
          [create, resume, dispose, dispose_owner, abort_setup, cancel, compact, reject, retry,
           make_probes_exclusive, conclude_turn, idle, microtask, wait_for_abort, observe,
           keep_logging, reload_driver, unload_driver]
      else:
        type: object
        minProperties: 1
        maxProperties: 1
        additionalProperties: false
        properties:
          create: &agent
            type: object
            additionalProperties: false
            properties:
              name: *name
              provider: *text
              model: *text
              reasoningEffort: *text
              maxTokens: {type: number}
              fork: *text
              before: *actions
              setup: *actions
              meanwhile: *actions
          resume: *agent
          abort_setup: *text
          use: *name
          signal: {enum: [SIGKILL, SIGINT, SIGTERM]}
          followup: *text
          steer: *text
          inject: *text
          ask: *text
          cancel:
            type: object
            additionalProperties: false
            properties:
              kind: {enum: [user, parent, hook, disposed]}
              reason: *text
              keepInbox: {type: boolean}
          edit_inbox:
            type: object
            required: [text]
            additionalProperties: false
            properties: {text: *text, replacement: *text}
          maintenance: *actions
          goal: {type: object, required: [objective]}
          tool:
            type: object
            required: [name]
            additionalProperties: false
            properties: {name: *text, present: {type: boolean}}
          prompt: *text
          whole_prompt: *text
          context: *text
          splice_inbox:
            type: object
            required: [target]
            additionalProperties: false
            properties:
              target: {enum: [next-step, next-turn]}
              start: {type: number}
              count: {type: number}
              texts: {type: array, items: *text}
              repeat: *flag
          settings: *object
          options: *object
          log_header: *object
          fail_to_log: *text
          deny: *text
          stream: {type: array, items: *object}
          amend: *object
          add_context: *text
          throw: *text
          wait: *pattern
          background: *actions
          mark: *text
          fails: *actions
