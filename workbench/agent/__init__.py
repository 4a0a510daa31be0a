"""What the agent is: its settings, prompt and skills, read from a folder and watched."""
