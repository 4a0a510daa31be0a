"""The Messages API's rules for a history, and the repairs that make any path obey them.

- `blocks`: what a single block or a tool definition may hold.
- `turns`: which steps can be sent, and which calls can be answered.
- `thinking`: when a thinking block's signature still holds.
- `messages`: the order of messages and the pairing of calls with results. It applies the three above.
- `images`: how many images a request holds, and how large.
- `options`: the request options that only some models take.
"""
