def test_the_models_answer_is_kept(errand, scenario, tier_model):
    errand("Name a harbour")

    answers = [request.answer for request in tier_model.requests("Name a harbour")]
    assert scenario.read("answer.txt") in answers
