# The swap, second half.
- insert:
    - id: gungnir-loop
      name: dsh-gungnir-loop
      config:
        agents: []
