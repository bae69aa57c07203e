"""Runs in the current LeRobot's environment: annotated.py SOURCE [CLEAN].

With the source alone, has LeRobot annotate and score it. With its clean copy, has LeRobot find each row's subtask,
remark and score in both.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from lerobot.annotations.steerable_pipeline.reader import iter_episodes
from lerobot.annotations.steerable_pipeline.staging import EpisodeStaging
from lerobot.annotations.steerable_pipeline.writer import LanguageColumnsWriter
from lerobot.datasets.language import language_feature_info
from lerobot.datasets.language_render import active_at
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.datasets.scores import add_scores, load_scores

REPO = "local/annotated"
SUBTASKS = {"reach": 0, "grasp": 62, "lift": 91, "return": 140}  # By their first row.
REMARK = 10  # While the arm still rests.


def annotate(root):
    records = list(iter_episodes(root))
    with TemporaryDirectory() as staged:
        for record in records:
            times, staging = record.frame_timestamps, EpisodeStaging(Path(staged), record.episode_index)
            subtask = {"role": "assistant", "style": "subtask"}
            staging.write(
                "plan", [subtask | {"content": what, "timestamp": times[at]} for what, at in SUBTASKS.items()]
            )
            remark = {"role": "user", "style": "interjection", "content": "the other cup", "timestamp": times[REMARK]}
            staging.write("interjections", [remark])
        LanguageColumnsWriter().write_all(records, Path(staged), root)
    info = json.loads((root / "meta/info.json").read_text())
    info["features"] |= language_feature_info()
    (root / "meta/info.json").write_text(json.dumps(info))
    frames = np.arange(len(records[0].frame_timestamps))
    add_scores(LeRobotDataset(REPO, root=root), "rows", lambda at: (frames, {"was": 1000 * at + frames}), info={})


def said(item):
    subtask = active_at(item["timestamp"].item(), persistent=item["language_persistent"], style="subtask")
    return subtask["content"], [event["content"] for event in item["language_events"]]


def compare(source_root, clean_root):
    source, clean = (LeRobotDataset(REPO, root=root) for root in (source_root, clean_root))
    episodes = json.loads((clean_root / "meta/corrnb.json").read_text())["episodes"]
    rows = [(one["source_episode"], row) for one in episodes for ends in one["rows"] for row in range(*ends)]
    ours = [said(clean[index]) for index in range(len(clean))]
    assert ours == [said(source[source.meta.episodes["dataset_from_index"][number] + row]) for number, row in rows]
    assert {subtask for subtask, _ in ours} == SUBTASKS.keys() and any(one["removed"] for one in episodes)
    assert sum(len(remarks) for _, remarks in ours) == len(episodes)
    assert list(load_scores(clean, "rows", download=False)["was"]) == [1000 * number + row for number, row in rows]
    print(f"{clean_root.name}: each of {len(clean)} rows has the subtask, the remark and the score of its source row.")


if __name__ == "__main__":
    (compare if sys.argv[2:] else annotate)(*map(Path, sys.argv[1:]))
