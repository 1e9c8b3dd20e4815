"""Races and kills saves, and checks that no package is mixed or lost.

    python scripts/stress_saving.py [--races 200] [--kills 200] [--seed 0]

Two versions of a model differ in every weight, so a mix of their files scores like neither. Each way of saving takes
its turn: over a package, over the working directory, and into an application. It needs `fork`.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import chdir, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

import tf2rank
from tf2rank.model import runner_of
from tf2rank.vespa import Package
from tf2rank.vespa.package.layout import STAGING

SAVED = Path(__file__).resolve().parents[1] / "testdata/models/ranker/saved"
ROWS = {"user": np.ones((1, 8), np.float32), "item": np.ones((1, 12), np.float32)}
WAYS = ("package", "working directory", "application")
CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link")


def version(name, scale):
    package = runner_of(tf2rank.convert(SAVED, query="user", name=name)).package
    constants = {key: replace(value, cells=value.cells * scale) for key, value in package.listing.constants.items()}
    listing = replace(package.listing, constants=constants)
    return tf2rank.Model(Package(listing, package.interface, package.options, None, package.source), "numpy")


def score(model):
    return model(ROWS)["score"].item()


class Site:
    """A folder that holds a version of the model, and a file of the user's."""

    def __init__(self, folder, way):
        self.folder, self.way = folder, way
        self.versions = [version("model", scale) for scale in (1, 0.5)]
        self.scores = list(map(score, self.versions))
        self.second = version("second", 2)
        version("own" if way == "application" else "model", 1).save(folder)
        (folder / "mine.txt").write_text("mine")
        self.save(0)

    def save(self, number):
        if self.way == "application":
            self.versions[number].save_into(self.folder)
            return
        with chdir(self.folder) if self.way == "working directory" else nullcontext():
            self.versions[number].save(self.folder)

    def found(self):
        """Which version is there. Anything else raises."""
        number = self.scores.index(score(tf2rank.load(self.folder, name="model", engine="numpy")))
        assert (self.folder / "mine.txt").read_text() == "mine"
        return number

    def require_tidy(self):
        assert not [*self.folder.glob(f"{STAGING}*"), *self.folder.parent.glob(f"{STAGING}*")]
        assert len(list(self.folder.glob("files/tf2rank/model-*"))) <= 1
        assert not (self.folder / "tf2rank-edited").exists()


def start(work):
    if process := os.fork():
        return process
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def wait(process):
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def race(site, draw):
    """Two versions are saved at once while a reader keeps loading. In an application, so is another model."""
    jobs = [lambda: site.save(0), lambda: site.save(1), lambda: [site.found() for _ in range(6)]]
    if site.way == "application":
        jobs.append(lambda: site.second.save_into(site.folder))
    processes = [start(lambda job=job, pause=draw.random() / 100: (time.sleep(pause), job())) for job in jobs]  # noqa: B008
    assert not any(list(map(wait, processes)))
    if site.way == "application":
        assert score(tf2rank.load(site.folder, name="second", engine="numpy")) == score(site.second)
    site.require_tidy()
    return f"version {site.found()} won"


def kill(site, draw):
    """SIGKILL, just before one of the changes that a save makes to the file system."""
    old = site.found()
    counter = site.folder.parent / "changes"

    def save(last):
        done = []

        def count(event, arguments):
            if event in CHANGES and len(done) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            done.extend([event] if event in CHANGES else [])

        sys.addaudithook(count)
        site.save(1 - old)
        counter.write_text(str(len(done)))

    if not counter.exists():
        assert wait(start(lambda: save(None))) == 0
        site.save(old)
    last = draw.randrange(int(counter.read_text()))
    status = wait(start(lambda: save(last)))
    assert status in (0, -signal.SIGKILL)
    outcome = "the old one" if site.found() == old else "the new one"
    site.save(old)
    site.require_tidy()
    return f"killed, leaving {outcome}" if status else "done before the kill"


def stress(folder, races, kills, seed):
    """How often each outcome came about. A mixed or lost package raises."""
    draw, outcomes = random.Random(seed), Counter()
    with warnings.catch_warnings(action="ignore"):
        sites = [Site(folder / way / "app", way) for way in WAYS]
        for trial, count in ((race, races), (kill, kills)):
            for number in range(count):
                site = sites[number % len(sites)]
                outcomes[site.way, trial(site, draw)] += 1
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in (("--races", 200), ("--kills", 200), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = stress(Path(scratch).resolve(), arguments.races, arguments.kills, arguments.seed)
    for (way, outcome), count in sorted(outcomes.items()):
        print(f"{way:18} {outcome:28} {count:4}")
    print(f"{arguments.races} races and {arguments.kills} kills left no mixed or lost package.")


if __name__ == "__main__":
    main()
