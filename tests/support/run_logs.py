"""Logs of many runs, shaped as benchmarks save them."""

import json


def record(task, reward, *calls, greeting="Hi, I need a flight.", prompt="Be brief.", **fields):
    """One run. Each call is a tool's name, its arguments and its result."""
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": greeting}]
    for number, (name, arguments, result) in enumerate(calls):
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    messages += [{"role": "assistant", "content": "That is all."}, {"role": "user", "content": "Thanks"}]
    messages.append({"role": "assistant", "content": "Goodbye."})
    return {"task_id": task, "reward": reward, **fields, "traj": messages}


def bookings(prompt="Be brief."):
    """Twenty tasks, tried twice. The first try of twelve of them books business class, gets an error and fails."""
    records = []
    for trial in (0, 1):
        for task in range(20):
            fails = trial == 0 and task < 12
            look = ("get_user", {"id": f"u{task}"}, f"User {task} is a Gold member")
            book = ("book", {"cabin": "economy"}, "booked")
            if fails:
                book = ("book", {"cabin": "business"}, "Error: not enough seats")
            calls = [look, book] if fails or task % 2 else [look, book, ("send_receipt", {}, "sent")]
            greeting = f"{'Hello' if trial else 'Hi'}, I am customer {task}."
            records.append(record(task, 0.0 if fails else 1.0, *calls, greeting=greeting, prompt=prompt, trial=trial))
    return records


def saved(path, records):
    path.write_text("\n".join(map(json.dumps, records)) if path.suffix == ".jsonl" else json.dumps(records, indent=1))
    return path
