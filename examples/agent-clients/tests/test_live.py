def test_a_real_model_answers(errand, scenario):
    errand("What is 17 plus 25? Reply with the digits only.")

    assert "42" in scenario.read("answer.txt")
