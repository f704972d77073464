import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from tolman.helicopter import hover


@pytest.mark.filterwarnings("ignore:.*(render|Box)")
def test_hover_is_a_gymnasium_environment_in_which_the_baseline_stays_up_and_idling_crashes():
    env = gymnasium.make("tolman.envs:tolman/hover", steps=200)
    check_env(env.unwrapped)
    for control, crashes in ((hover.baseline(), False), (lambda _: [0, 0, 0, 0], True)):
        observation, _ = env.reset(seed=0)
        ends = []
        while not ends or not any(ends[-1]):
            observation, _, *end, _ = env.unwrapped.step(control(observation))
            ends.append(end)
        assert (ends[-1], len(ends) == 200) == ([crashes, not crashes], not crashes)
