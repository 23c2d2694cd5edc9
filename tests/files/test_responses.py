"""Tables of answers as they are kept. All items and examinees are generated."""

import pandas as pd
import pytest

from shadowcat import InputError, Model, Session
from tests.support.tables import table

MODEL = Model(table("id,a,b\nA,1.2,0.5\nB,0.8,-1\n"), length=1)
CLEAN = MODEL.score(table("examinee,A,B\nann lee,1,0\nbob,1,1\n")).examinees
RATED = table("id,model,a,b1,b2\nA,GR,1.2,-1,1\nB,GR,0.8,0,0.5\n")


@pytest.fixture
def score(tmp_path):
    def scored(text, model=MODEL, **options):
        (tmp_path / "answers.csv").write_text(text, encoding="utf-8")
        return model.score(tmp_path / "answers.csv", **options).examinees

    return scored


@pytest.mark.parametrize(
    "header",
    [
        "id,item,resp",
        "subject,item_id,score",
        "Student ID,Item ID,Correct",
        "user_id,question,value",
        "PersonID,QuestionID,Score",
    ],
)
def test_a_long_table_under_the_usual_names(score, header):
    found = score(f"{header}\nann lee,A,1\nbob,A,1\nann\u00a0lee,B,0\nbob,B,1\n")
    pd.testing.assert_frame_equal(found, CLEAN)


def test_a_long_table_with_a_row_id_and_the_option_chosen(score):
    rows = "1,ann lee,A,C,1\n2,ann lee,B,D,0\n3,bob,A,C,1\n4,bob,B,A,1\n"
    pd.testing.assert_frame_equal(score(f"id,subject,item,response,correct\n{rows}"), CLEAN)
    with pytest.raises(InputError, match="any of response, correct could be the score"):
        score("id,item,response,correct\nann,A,0,1\n")
    with pytest.raises(InputError, match="no column names the examinees"):
        score(",who,item,score\n1,ann,A,1\n2,ann,B,1\n")


@pytest.mark.parametrize("header", ["scored_response", "is_right", "raw_score"])
def test_the_option_chosen_is_not_taken_for_a_score_under_another_name(score, header):
    with pytest.raises(InputError, match=f"any of answer, {header} could be the score"):
        score(f"id,item,answer,{header}\nann,A,0,1\n")
    rows = "ann lee,A,1,1\nann lee,B,0,1\nbob,A,1,1\nbob,B,1,1\n"
    pd.testing.assert_frame_equal(score(f"id,item,resp,max_score\n{rows}"), CLEAN)


def test_a_school_subject_is_not_taken_for_the_examinee(score):
    rows = "subject,item,score\nann,maths,A,1\nbob,maths,B,0\n"
    assert score(f"id,{rows}")["examinee"].tolist() == ["ann", "bob"]
    with pytest.raises(InputError, match="no column names the examinees"):
        score(f"ssid,{rows}")


def test_a_long_table_under_other_names_is_not_told_to_join_its_rows(score):
    with pytest.raises(InputError, match="call the column of the items' ids item"):
        score("person,variable,value\nann,A,1\nann,B,0\n")


@pytest.mark.parametrize("nothing", [",", "NA,NA"])
def test_someone_without_answers_keeps_their_row_and_the_others_their_numbers(score, nothing):
    found = score(f"A,B\n{nothing}\n1,0\n{nothing}\n\n1,1\n{nothing}\n")
    assert found["length"].tolist() == [0, 2, 0, 2, 0]
    assert found["theta"][[1, 3]].tolist() == CLEAN["theta"].tolist()
    assert found["examinee"].tolist() == list("12345")


def test_the_same_holds_in_a_dataframe_and_for_priors_matched_by_row():
    answers = pd.DataFrame({"A": [None, 1, 1], "B": [None, 0, 1]})
    model = MODEL.with_settings({"ability.final_prior": "examinee"})
    found = model.score(answers, examinees=pd.DataFrame({"prior_mean": [2, None, 0]})).examinees
    assert found["theta"][1:].tolist() == pytest.approx(list(CLEAN["theta"]))


def test_examinees_are_not_numbered_beside_their_ids():
    people = table("pupil_no,prior_mean\n2,1\n1,-1\n")
    with pytest.raises(InputError, match="pupil_no may name the examinees"):
        MODEL.score(table("A,B\n1,0\n1,1\n"), examinees=people)


def test_a_session_without_an_examinees_name_is_scored(score):
    found = score("examinee,session,item,score\n,s1,A,1\n,s1,B,0\n,s2,A,1\n,s2,B,1\n")
    assert found["theta"].equals(CLEAN["theta"])


def test_a_long_table_may_say_which_tests_are_complete(score):
    found = score("examinee,item,score,complete\nann,A,1,False\nbob,A,0,True\n")
    assert found["complete"].tolist() == [False, True]


def test_polytomous_answers_without_a_zero_need_their_lowest_score(score):
    text = "examinee,A,B\nann,1,2\nbob,2,2\n"
    plain = Model(RATED, length=1)
    with pytest.raises(InputError, match=r"(?s)no score is 0.*scoring\.lowest_score"):
        score(text, plain)
    from_one, from_zero = (plain.with_settings({"scoring.lowest_score": low}) for low in (1, 0))
    pd.testing.assert_frame_equal(
        score(text, from_one), score("examinee,A,B\nann,0,1\nbob,1,1\n", plain)
    )
    assert score(text, from_zero)["theta"][0] == score(f"{text}cy,0,0\n", plain)["theta"][0]
    with pytest.raises(InputError, match="the score 0 on A is not one of 1 to 3"):
        score("examinee,A,B\nann,0,3\n", from_one)
    with pytest.raises(InputError, match=r"(?s)not one of 0 to 2.*lowest_score = 1"):
        score("examinee,A,B\nann,1,3\n", plain)


def test_sessions_and_simulations_count_from_the_lowest_score_too():
    plain = Model(RATED, length=2)
    from_one = plain.with_settings({"scoring.lowest_score": 1})
    sessions = plain.start(1), from_one.start(1)
    with pytest.raises(InputError, match="not one of 1 to 3"):
        sessions[1].answer(sessions[1].item, 0)
    for score in (2, 0):
        for lowest, session in enumerate(sessions):
            session.answer(session.item, score + lowest)
    resumed = Session.resume(from_one.design, from_one.ledger, sessions[1].state())
    assert [s.estimate.vector.item() for s in (sessions[1], resumed)] == pytest.approx(
        [sessions[0].estimate.vector.item()] * 2
    )
    runs = [model.simulate(10, seed=1, workers=1) for model in (plain, from_one)]
    assert runs[1].steps["score"].equals(runs[0].steps["score"] + 1)
    rescored = from_one.score(runs[1].steps).examinees["theta"]
    assert rescored.tolist() == pytest.approx(runs[0].examinees["theta"].tolist(), abs=1e-6)
