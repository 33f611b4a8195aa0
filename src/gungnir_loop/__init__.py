"""A Python agent loop for DeepSeek Harness. Lock the goal. Adapt the loop. Prove the hit."""
