"""What the agent talks to in place of real servers: stand-in services and the scripted model.

Each is a `Responder`, made anew for each trial.
"""
