# The swap, first half. `name` is a guard here: it never renames a row.
- id: agent-loop
  name: '@deepseek-ai/dsh-agent-loop'
  disabled: true
- insert:
    - id: gungnir-swap
      name: dsh-gungnir-swap
