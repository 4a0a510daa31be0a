"""The wire formats by name, and a request as it goes out in one of them."""

from dataclasses import replace

from workbench.providers.anthropic.format import MessagesFormat
from workbench.providers.openai.chat import ChatFormat
from workbench.providers.openai.common import OpenAIFormat
from workbench.providers.openai.program import ProgramRequestWriter
from workbench.providers.openai.responses import ResponsesFormat
from workbench.providers.wire_format import WireFormat
from workbench.session.request import Request
from workbench.session.steps import Endpoint, WireFormatName

FORMATS: dict[WireFormatName, WireFormat] = {
    each.name: each for each in (MessagesFormat(), ChatFormat(), ResponsesFormat())
}


def format_for_path(path: str) -> WireFormat | None:
    """The format of the requests to a URL's path, which has no query. None if no model answers there."""
    return next((each for each in FORMATS.values() if path.rstrip("/").endswith(each.path)), None)


def as_sent(request: Request, endpoint: Endpoint | None) -> Request:
    """A request as it goes to an endpoint. One that is in OpenAI's formats already is returned itself.

    Another program's request keeps its own format, unless another model was chosen that is asked in another.
    """
    if endpoint is None or request.format != "messages":
        return request
    program = request.program
    if program and (program.spec.model == program.recorded_spec.model or program.endpoint.format == endpoint.format):
        own_format = FORMATS[program.endpoint.format]
        if isinstance(own_format, OpenAIFormat) and endpoint.format != "messages":
            return ProgramRequestWriter(own_format, program, endpoint).write(request)
    return FORMATS[endpoint.format].encode(replace(request, program=None) if program else request, endpoint)
