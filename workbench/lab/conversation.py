"""The user's side of a rerun: a recorded answer is sent only while it fits what the agent now asks."""

from collections.abc import Sequence
from typing import Literal

from msgspec import structs

from workbench.lab.budget import CostEstimate
from workbench.lab.helper import HelperModel, HelperVerdict, dialogue
from workbench.loop.actions import AddStep, AskModel, Pause, RequestApproval, RunTools, Wait
from workbench.loop.runner import Runner, StepMode
from workbench.providers.backend import OFFLINE, ModelError
from workbench.session.cassette import Cassette
from workbench.session.history import History
from workbench.session.paths import answer_of
from workbench.session.request import Request
from workbench.session.spend import Spend
from workbench.session.steps import MessageFile, Reply, Step, Stop, User
from workbench.session.tree import Session
from workbench.util.text import one_line

# What happens where a recorded answer no longer fits: the run pauses, it is sent anyway, or a model plays the user.
UserSource = Literal["ask", "recorded", "model"]

SPARE_TURNS = 4  # how many more messages than the recording has a simulated user may send
_QUESTION_MARKS = "?\uff1f\u061f"  # Latin, full-width and Arabic
_FIT_QUESTION = (
    "A conversation is being run again, and the assistant's last message has changed. In the recording, the user "
    "answered `recorded_question` with `recorded_answer`. Pass if that answer still makes sense, with the same "
    "meaning, as a reply to `new_question`. Fail if it does not."
)
_ROLE = (
    "Be the user of `recorded_conversation`, with the same goals, facts and manner, and invent no more than you must. "
    "Continue `conversation_so_far`, until all that the recorded user wanted has been dealt with."
)


class ConversationRunner(Runner):
    """A runner that checks each recorded message before it resends it. Set `user` before `run`."""

    user: UserSource = "ask"
    helper_spend: Spend | None = None  # where to count the helper's calls, which leave no step

    async def run(self, mode: StepMode = "end") -> Stop | None:
        stop = await super().run(mode)
        # A simulated conversation may need more turns than the recorded one had.
        while stop is None and mode == "end" and self._awaits_simulated_user():
            sent = len(self.branch.history.messages)
            stop = await self._play_user(self.branch.history.messages[-1].source)
            if stop or len(self.branch.history.messages) == sent:
                break
            stop = await super().run(mode)
        return stop

    def message_from(self, text: str, files: Sequence[MessageFile]) -> User:
        """A message that is typed in place of a recorded one is an edit of it, so the rerun goes on after it.

        As any edit does, it keeps the recorded message's files, unless it brings its own.
        """
        recorded = self._next_recorded_message()
        if recorded and self._stop_at_tip("answer_mismatch"):
            message = super().message_from(text, files or recorded.files)
            return structs.replace(message, origin="edited", source=recorded.id)
        return super().message_from(text, files)

    async def _perform(self, action: AskModel | RunTools | RequestApproval | AddStep | Pause) -> Stop | None:
        resends = isinstance(action, AddStep) and isinstance(action.step, User) and not action.step.scope
        recorded = self._next_recorded_message() if resends else None
        if recorded is None or self.user == "recorded":
            return await super()._perform(action)

        has_paused_here = self._stop_at_tip("answer_mismatch") or self._stop_at_tip("user_ended")
        if self.user == "model" and (has_paused_here or self._is_simulating):
            return await self._play_user(recorded.id)
        if has_paused_here:  # going on from a stop acknowledges it
            return await super()._perform(action)

        try:
            fit = await self._judge_fit(recorded)
        except ModelError as error:
            return self._helper_failed(error)
        if fit.passed:
            return await super()._perform(action)
        if self.user == "model":
            return await self._play_user(recorded.id)
        finding = "may no longer fit" if fit.passed is None else "no longer fits"
        message = f'The recorded answer "{one_line(recorded.text)}" {finding} what the agent says. {fit.reason}'
        return self._add_stop(Stop(reason="answer_mismatch", message=message.strip()))

    async def _judge_fit(self, recorded: User) -> HelperVerdict:
        """The helper is asked only where the agent asked a question, then or now, and its words differ."""
        before = answer_of(self.session.path(recorded.parent))
        now = answer_of(self.branch.history.steps)
        helper = self._helper()
        if before.split() == now.split() or not _asks(before + now) or helper.model == OFFLINE:
            return HelperVerdict(passed=True, reason="")
        material = {"recorded_question": before, "recorded_answer": recorded.text, "new_question": now}
        return await helper.judge(_FIT_QUESTION, material)

    async def _play_user(self, in_place_of: int) -> Stop | None:
        """Add the simulated user's next message. It names a recorded one as its source, which keeps the rerun going."""
        history = self.branch.history
        recording = max(Cassette(self.session, history).left, key=lambda each: len(each.messages))
        if len(history.messages) >= len(recording.messages) + SPARE_TURNS:
            if not _asks(answer_of(history.steps)):
                return None
            message = f"The agent was still asking after {len(history.messages)} messages."
            return self._add_stop(Stop(reason="no_user", message=message))

        material = {"recorded_conversation": dialogue(recording.steps), "conversation_so_far": dialogue(history.steps)}
        try:
            text = await self._helper().play_user(_ROLE, material)
        except ModelError as error:
            return self._helper_failed(error)
        if text:
            recorded = self._next_recorded_message()  # a model cannot write its files, so they go along
            message_step = User.of(text, recorded.files if recorded else (), "simulated")
            self._add(structs.replace(message_step, source=in_place_of))
        elif text is not None:
            return self._add_stop(Stop(reason="no_user", message="The helper model wrote no message for the user."))
        elif self._next_recorded_message():
            message = "The simulated user ended the conversation. Continue to send the next recorded message."
            return self._add_stop(Stop(reason="user_ended", message=message))
        return None

    def _helper(self) -> HelperModel:
        async def ask(request: Request) -> Reply:
            reply = await (self.ask or self.runtime.model_client.ask)(request)
            if self.helper_spend:
                self.helper_spend.add(reply)
            return reply

        return HelperModel(self.runtime, ask, self.current_spec().model)

    def _helper_failed(self, error: ModelError) -> Stop:
        return self._add(Stop(reason="api_error", message=f"The helper model failed. {error}", failed=True))

    def _next_recorded_message(self) -> User | None:
        return Cassette(self.session, self.branch.history).message()

    @property
    def _is_simulating(self) -> bool:
        """Whether a model wrote the last message in this rerun. The recorded ones are out of step from then on."""
        messages = self.branch.history.messages
        if not messages or messages[-1].origin != "simulated":
            return False
        source = self.session.steps.get(messages[-1].source)
        is_resent = isinstance(source, User) and source.origin == "simulated" and source.content == messages[-1].content
        return not is_resent

    def _awaits_simulated_user(self) -> bool:
        if self.user != "model" or self._pause_requested or not self._is_simulating:
            return False
        return isinstance(self.peek(), Wait)


def estimate_of_helper(
    helper: HelperModel, session: Session, recording: History, start: Step, last_turn: int | None = None
) -> CostEstimate:
    """What a rerun from `start` spends on the helper: a call for each later message that answers a question."""
    later = [message for message in recording.messages[:last_turn] if message.id > start.id]
    answers = [message for message in later if _asks(answer_of(session.path(message.parent)))]
    return helper.estimate({"conversation": dialogue(recording.steps)}) * len(answers)


def _asks(text: str) -> bool:
    return any(mark in text for mark in _QUESTION_MARKS)
