"""A delivery platform that calls the 1EdTech CAT interface, with the habits of real ones."""

import base64
import json

import pandas as pd

import shadowcat as sc
from shadowcat.model.sources import Sources
from tests.support.served import small_files

BASE = "/ims/cat/v1p0"


def encoded(content):
    content = json.dumps(content) if isinstance(content, dict) else content
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def variable(name, value):
    return {"identifier": name, "cardinality": 0, "value": [{"baseType": "FLOAT", "value": value}]}


def item_result(item, score, status="FINAL", **more):
    outcomes = None if score is None else [variable("SCORE", score)]
    stamped = {"identifier": item, "datestamp": "2030-01-01T00:00:00.250000Z"}
    return stamped | {"sessionStatus": status, "outcomeVariables": outcomes} | more


def results_body(results, state):
    context = {"sourcedId": None, "sessionIdentifiers": []}
    return {"assessmentResult": {"context": context, "itemResult": results}, "sessionState": state}


def create_section(server, configuration, status=201, **options):
    body = {"sectionConfiguration": encoded(configuration), "qtiUsagedata": "", "qtiMetadata": ""}
    reply = server.call("POST", f"{BASE}/sections", body, status, **options)
    return reply["sectionIdentifier"] if status == 201 else reply


def minor_code(error):
    assert (error["imsx_codeMajor"], error["imsx_severity"]) == ("failure", "error")
    return error["imsx_codeMinor"]["imsx_codeMinorField"][0]["imsx_codeMinorFieldValue"]


def scores_of(candidate):
    return {answer["item"]: answer["score"] for answer in candidate.stored["answers"]}


def expected_theta(scores, files=None):
    model = sc.Model.of(Sources.from_files(files or small_files()))
    return model.score(pd.DataFrame([scores])).examinees["theta"].item()


class Candidate:
    """Names nobody, starts from an ability of 0, and sends all its results in every call."""

    def __init__(self, server, section, headers=None, **body):
        self.server, self.headers, self.results = server, headers, {}
        body = {"priorData": [{"key": "initialEstimatedAbility", "value": "0.0"}]} | body
        path = f"{BASE}/sections/{section}/sessions"
        self.reply = server.call("POST", path, body, 201, headers=headers)
        self.id = self.reply["sessionIdentifier"].removeprefix("session-")
        self.path = f"{path}/{self.reply['sessionIdentifier']}"

    @property
    def items(self):
        upcoming = self.reply["nextItems"]
        assert upcoming["stageLength"] == len(upcoming["itemIdentifiers"])
        return upcoming["itemIdentifiers"]

    @property
    def outcomes(self):
        variables = self.reply["assessmentResult"]["testResult"]["outcomeVariables"]
        kinds = {"float": float, "integer": int, "string": str}
        return {v["identifier"]: kinds[v["baseType"]](v["value"][0]["value"]) for v in variables}

    @property
    def state(self):
        return self.reply["sessionState"]

    @property
    def stored(self):
        return self.server.call("GET", f"/v1/admin/sessions/{self.id}")

    def send(self, *results, status=201):
        """What is refused is not sent again."""
        known = self.results | {result["identifier"]: result for result in results}
        reply = self.post(self.state, *known.values(), status=status)
        if status == 201:
            self.reply, self.results = reply, known
        return reply

    def post(self, state, *results, status=201):
        """Only these results, in a request whose reply is lost."""
        body = results_body(results, state)
        return self.server.call("POST", f"{self.path}/results", body, status, headers=self.headers)

    def finish(self, score=1):
        while self.items:
            self.send(*(item_result(item, score) for item in self.items))
        return self
