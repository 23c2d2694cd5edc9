"""The bodies of requests and replies. Their names and docstrings are part of /openapi.json."""

import unicodedata
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StrictInt,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from shadowcat.errors import Problem
from shadowcat.service.refusals import Code

PRINTABLE = r"^[^\x00-\x1f\x7f]+$"
LONGEST_NAME = 200
LARGEST_NUMBER = 2**31 - 1


def _number(value: Any) -> Any:
    if isinstance(value, bool | str):
        raise ValueError("it must be a number")
    return value


def _text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _visible(text: str) -> str:
    if all(unicodedata.category(mark)[0] in "ZC" for mark in text):
        raise ValueError("it is blank")
    return text


Name = Annotated[
    str, Field(min_length=1, max_length=LONGEST_NAME, pattern=PRINTABLE), BeforeValidator(_text)
]
Role = Literal["delivery", "operator"]
Via = Literal["console", "request", "command"]
Action = Literal[
    "section",
    "publish",
    "withdraw",
    "restore",
    "calendar",
    "end_session",
    "correct_score",
    "add_key",
    "replace_key",
    "revoke_key",
    "sign_in",
]
Covariate = StrictBool | StrictInt | Annotated[float, Field(strict=True)] | str | None


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _one_error(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """A value that may be of several types would fail as each."""
    try:
        return validate(value)
    except ValidationError:
        raise ValueError("it is none of the values allowed") from None


Score = Annotated[
    Annotated[int, Field(ge=0, le=1000), BeforeValidator(_number)] | Literal["pending"] | None,
    WrapValidator(_one_error),
    Field(description='Null is a skip, and "pending" a rating that is still to come.'),
]
Number = int | float


class Start(Request):
    examinee: Annotated[Name, AfterValidator(_visible)] = Field(
        description="The same for each sitting of one person."
    )
    covariates: dict[Name, Covariate] | None = Field(None, description="For an empirical prior.")
    exclude: list[Name] | None = Field(
        None, description="Items to avoid. Ids that the pool lacks are passed over."
    )
    site: Name | None = Field(None, description="For a calendar that differs by site.")
    accommodations: list[Name] | None = Field(None, description="By their names in the model.")
    form: Name | None = Field(None, description="A form, a panel, or a part to take a form of.")


class Answer(Request):
    item: Name
    score: Score
    seconds: Annotated[float, Field(ge=0, le=1e9), BeforeValidator(_number)] | None = None


class AnswerList(Request):
    answers: list[Answer] = Field(min_length=1, description="In any order.")


def _kind_of_answer(body: Any) -> str:
    return "AnswerList" if isinstance(body, dict) and "answers" in body else "Answer"


AnswerOrList = Annotated[
    Annotated[Answer, Tag("Answer")] | Annotated[AnswerList, Tag("AnswerList")],
    Discriminator(_kind_of_answer),
]


class NewScore(Request):
    score: Score


class Composite(BaseModel):
    theta: float | None
    se: float | None


class Subscore(Composite):
    scale_score: Number | None
    scale_se: float | None


class ScaledComposite(Subscore):
    level: str | None


class State(BaseModel):
    session: str
    position: int = Field(description="The number of answers, plus 1 until the test is done.")
    item: str | None = Field(description="The first of `items`. Null once done.")
    items: list[str] = Field(description="All that are to be shown now and have no answer yet.")
    done: bool
    complete: bool = Field(description="Whether it ran to its own end, and its result is final.")
    result: Literal["open", "pending", "none", "final"] = Field(
        description="Report only a final one. A pending one waits for the scores in `unrated`."
    )
    theta: float | list[float | None] | None = Field(
        description="A list in several dimensions. Null if the test ended with no scored answer."
    )
    se: float | list[float | None] | None = Field(description="Null where it is not finite.")
    reason: str | None = Field(description="Why the test is over.")
    category: int | None = Field(None, description="How many cut scores a final result reaches.")
    scale_score: Number | list[Number] | None = Field(None, description="Of a final result.")
    scale_se: float | list[float | None] | None = None
    level: str | list[str | None] | None = Field(None, description="Of a final result.")
    subscores: dict[str, Subscore] | None = Field(None, description="Of a final result.")
    dimensions: list[str] | None = Field(None, description="Their names, if there are several.")
    composite: ScaledComposite | Composite | None = Field(
        None, description="If the model weights the dimensions."
    )
    missed_rules: list[str] | None = Field(
        None, description="Any rules that the test cannot meet for want of withdrawn items."
    )
    unrated: list[str] | None = Field(None, description="Any pending scores that the result needs.")
    accommodations: list[str] | None = None
    form: str | None = Field(None, description="The form or the panel, if the test is one.")
    part: str | None = Field(None, description="That of the form, if it has one.")
    path: str | None = Field(None, description="The panel's modules so far.")
    excluded_given: list[str] | None = Field(
        None, description="Any items that were to be avoided, and that the blueprint needed."
    )


class Error(BaseModel):
    error: Code
    message: str
    problems: list[Problem]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Files(Request):
    files: dict[Name, str] = Field(description="The text of model.toml and of each table it names.")


class Published(BaseModel):
    test: str
    version: int = Field(validation_alias="number")
    digest: str
    published: datetime


class Publication(Published):
    warning: str | None = Field(description="What withdrawn items keep its tests from meeting.")
    notes: list[str] = Field(description="What `shadowcat check` notes of the model.")


class Window(Request):
    start: AwareDatetime | None = Field(None, description="The first moment. Null is no bound.")
    end: AwareDatetime | None = Field(None, description="The first moment outside.")
    site: Name | None = Field(None, description="Null is every site without a window of its own.")
    test: Name = Field(description="The served test to give.")
    version: int | None = Field(None, ge=1, le=LARGEST_NUMBER, description="Null is the latest.")


class Calendar(Request):
    windows: list[Window] = Field(max_length=100_000)


class CalendarInForce(BaseModel):
    windows: list[Window]
    warning: str | None = Field(description="What withdrawn items keep its pools from meeting.")


class Withdrawal(Request):
    item: Name


class Withdrawn(BaseModel):
    item: str
    warning: str | None = Field(
        description="Names any rules that can no longer be met, substitutes, and closed forms."
    )


class ItemAlarm(BaseModel):
    item: str
    flag: Literal["easier", "harder", "misfit", "quicker"]
    since: str = Field(description="The examinee from whom it holds.")
    since_time: datetime
    answers_since: int
    size: float = Field(description="The displacement since; if quicker, the ratio of the times.")
    in_use: bool = Field(description="Whether the latest version of a pool holds the item.")
    withdrawn: bool = False


class ItemCheck(BaseModel):
    checked: datetime | None = Field(None, description="Null until the first check.")
    examinees: int = 0
    answers: int = 0
    alarms: list[ItemAlarm] = Field([], description="The strongest first.")
    problem: str | None = Field(None, description="Why the test could not be checked.")
    succeeded: datetime | None = Field(
        None, description="The last check without a problem. The counts and alarms are from it."
    )

    def live_alarms(self) -> list[ItemAlarm]:
        """Those of items that can still be given."""
        return [alarm for alarm in self.alarms if alarm.in_use and not alarm.withdrawn]

    def live_items(self) -> list[str]:
        return list(dict.fromkeys(alarm.item for alarm in self.live_alarms()))


class Test(BaseModel):
    name: str
    versions: list[Published]
    withdrawn: list[str]
    calendar: list[Window]


class NewKey(Request):
    name: Name
    role: Role = "delivery"


class Key(BaseModel):
    id: int
    name: str
    role: Role
    created: datetime
    revoked: datetime | None


class MadeKey(Key):
    key: str = Field(description="Shown this once.")


class LoggedChange(BaseModel):
    id: int = Field(description="Later changes have higher ones.")
    made: datetime
    via: Via
    key_id: int | None = Field(description="Null for a command.")
    key_name: str | None
    action: Action
    test: str | None
    what: str = Field(description="The change, in a sentence.")


class Sitting(State):
    test: str
    examinee: str
    started: datetime
    updated: datetime


class StoredAnswer(BaseModel):
    position: int
    item: str
    score: Score
    seconds: float | None
    scored: bool = Field(description="False for a field-test item, and past the time limit.")
    answered: datetime


class CorrectedScore(BaseModel):
    item: str
    old: Score
    new: Score
    key_id: int
    key_name: str
    corrected: datetime


class Transcript(Sitting):
    answers: list[StoredAnswer]
    corrections: list[CorrectedScore]
    unreached: list[str] = Field(description="The items that count as wrong for not being reached.")
