# The swap, second half.
- insert:
    - id: gungnir-python
      name: dsh-gungnir-loop/python.js
    - id: gungnir-loop
      name: dsh-gungnir-loop
      config:
        agents: []
