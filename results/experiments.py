"""Trains and scores the runs of docs/figures.md: those named on the command line, or all."""

import json
import shutil
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import drawn
from beyond import beyond, beyond_base, pretrained_joint, split_articles
from common import DATA, write_records
from lab import SPLIT, Json, Lab, orders, show
from video import continuity, gaps, video

PROCEDURES = DATA / "procedures"


def generated_lab() -> Lab:
    lab = Lab("generated")
    lab.build(drawn.procedures(lab.folder), "video")
    return lab


def generated() -> None:
    """drawn clips, with text that is noise"""
    lab = generated_lab()
    lab.learn("VOTA", "vota", "vota", "--epochs", 10)
    lab.learn("VOTA without vision", "vota", "blind", "--epochs", 10, "--set=vota.inputs.vision=false")
    lab.learn("pairwise", "pairwise", "pairwise", "--epochs", 10)


def nips_lab() -> Lab:
    lab = Lab("nips")
    lab.build(DATA / "formats/nips", "text")
    return lab


def nips() -> None:
    """NIPS abstracts"""
    nips_lab().learn("VOTA", "vota", "vota")


def joint_nips() -> None:
    """joint on the same"""
    nips_lab().learn("joint", "joint", "joint")


def articles_lab() -> Lab:
    lab = Lab("articles")
    lab.build(PROCEDURES / "wikihow-video-articles.jsonl", "text")
    return lab


def articles() -> None:
    """the text of wikiHow's articles with clips, before and after pre-training on other articles"""
    lab = articles_lab()
    lab.learn("word counts", "word-counts", "counts")
    lab.learn("VOTA", "vota", "vota", "--epochs", 2)
    lab.show_difference("gain over word counts", "vota", "counts")
    stage = lab.train("pretrain", "pretrain", "--corpus", PROCEDURES / "wikihow-general.jsonl.gz")
    print(f"  pre-training: {stage['seconds'] / 60:.0f} min, {stage['corpus']}")
    lab.learn("VOTA after pre-training", "vota", "after", "--epochs", 2, "--init", "pretrain")
    lab.show_difference("gain from pre-training", "after", "vota")


def joint_articles() -> None:
    """joint on the same, after pre-training"""
    articles_lab().learn("joint", "joint", "joint", "--epochs", 2, *pretrained_joint())


def youcook2_lab() -> Lab:
    lab = Lab("youcook2")
    lab.build(PROCEDURES / "youcook2/procedures.jsonl", "image")
    return lab


def youcook2() -> None:
    """real text and real frames"""
    lab = youcook2_lab()
    for model in ("vota", "pairwise"):
        lab.learn(f"{model}, text", model, f"{model}-text", f"--set={model}.inputs.vision=false")
        lab.learn(f"{model}, pictures", model, f"{model}-pictures", f"--set={model}.inputs.text=false")
        lab.learn(f"{model}, both", model, model)
    lab.learn("vota, both, without alignment", "vota", "unaligned", "--set=vota.lambda=1")
    for combination in ("most-probable", "average"):
        lab.show(
            f"pairwise, text with both, {combination}", "pairwise-text", "--with=pairwise", f"--combine={combination}"
        )


def food_lab() -> Lab:
    lab = Lab("food")
    lab.build(PROCEDURES / "wikihow-food.jsonl", "text")
    return lab


def cross_validate(lab: Lab, model: str, run: str, *flags: str) -> None:
    print(f"  {run}, 3 folds: {orders(lab.train(model, run, '--folds=3', *flags)['all'])}", flush=True)


def joint_youcook2() -> None:
    """joint on YouCook2, also after training on the cooking headlines, and a cross-validation outside the test split"""
    headlines = food_lab()
    headlines.train("joint", "plain", "--set=step_text=headline")
    after_headlines = f"--init={headlines.folder / 'runs/plain'}"
    lab = youcook2_lab()
    lab.learn("joint", "joint", "joint")
    lab.learn("joint after the headlines", "joint", "after", after_headlines)
    Lab("youcook2", "base").learn("joint at the size base", "joint", "base")

    folds = Lab("youcook2-folds")
    with (PROCEDURES / "youcook2/procedures.jsonl").open(encoding="utf-8") as lines:
        records = [record for record in map(json.loads, lines) if record["split"] != "test"]
    folds.hvo("import", write_records(folds.folder / "a.jsonl", records), "--media", PROCEDURES / "youcook2")
    folds.hvo("build", "--require=image", "--split=8:1:0")
    for run, model, *flags in [
        ("joint", "joint"),
        ("without-probe", "joint", "--set=joint.probe_weight=0"),
        ("after-headlines", "joint", after_headlines),
        ("vota", "vota"),
        ("vota-words", "vota", "--set=vota.train.tune_words=true"),
        ("pairwise", "pairwise"),
        ("pairwise-words", "pairwise", "--set=pairwise.train.tune_words=true"),
    ]:
        cross_validate(folds, model, run, *flags)
    cross_validate(Lab("youcook2-folds", "base"), "joint", "base")


def food() -> None:
    """the headlines of wikiHow's cooking articles"""
    lab = food_lab()
    lab.train("pairwise", "pairwise")
    lab.show("pairwise", "pairwise", "--check")


def joint_food() -> None:
    """joint on the same, after pre-training"""
    lab = food_lab()
    trained = lab.train("joint", "joint", "--epochs", 2, "--set=step_text=headline", *pretrained_joint())
    lab.show(f"joint ({trained['minutes']:.0f} min)", "joint", "--check")


def joint_headlines() -> None:
    """joint on the same without pre-training, and with each of its choices undone"""
    lab = food_lab()
    for run, setting in [
        ("plain", "next_weight=0.5"),
        ("before-alone", "next_weight=0"),
        ("dropout", "text_dropout=true"),
        ("set-encoder", "set_encoder=true"),
        ("words", "train.tune_words=true"),
    ]:
        lab.train("joint", run, "--set=step_text=headline", f"--set=joint.{setting}")
        lab.show(f"joint, {setting}", run, "--check")


def language_model() -> None:
    """no training, on the same. Its validation, half of it on other subjects, calibrates the default model"""
    with (PROCEDURES / "wikihow-food.jsonl").open(encoding="utf-8") as lines:
        cooking = list(map(json.loads, lines))
    records = [record for record in cooking if record["split"] == "test"]
    for source in (cooking, split_articles()[0]):
        one_of_each_group = {record["group"]: record for record in source if record["split"] == "validation"}
        records += islice(one_of_each_group.values(), 50)
    lab = Lab("untrained")
    lab.build(records, "text")
    lab.train("language-model", "language-model")
    print("  calibration:", json.loads((lab.folder / "runs/language-model/model/alarm.json").read_text()), flush=True)
    lab.show("the language model", "language-model", "--check")


def together() -> None:
    """the language model as a signal for joint"""
    lab = Lab("untrained")
    joint = json.dumps(str(food_lab().folder / "runs/joint"))
    table = lab.folder / "together.toml"
    both = f'{{ label = "both", run = {joint}, with = ["language-model"], combine = "average" }}'
    table.write_text(f'table.together.rows = [{{ label = "joint", run = {joint} }}, {both}]')
    lab.compare(f"--pipeline={table}", "--table=together", "--dataset=wikihvo")


def dependencies() -> None:
    """graphs and checks of a run that learned from labelled recipes"""
    labelled = DATA / "partial-orders"
    lab = Lab("flowgraphs")
    lab.build(labelled / "flowgraphs.jsonl", "text")
    lab.train("joint", "joint")
    lab.show("joint", "joint", "--check")
    others = [[f"--input={labelled / name}.jsonl"] for name in ("captaincook", "proscript")]
    for where in [["--dataset=wikihvo", f"--on={SPLIT}"], *others]:
        print(f"  {where[0]}:", lab.hvo("eval", "joint", "--graph", *where)["graph"], flush=True)


def food_bert() -> None:
    """the same with BERT-base"""
    bert = [
        "--set=pairwise.inputs.text_encoder=google-bert/bert-base-uncased",
        "--set=pairwise.train.encoder_rate=3e-5",
    ]
    food_lab().learn("pairwise, BERT-base", "pairwise", "bert", "--epochs", 2, *bert)


def text_baselines() -> None:
    """the text methods, on the headlines of wikiHow's cooking articles"""
    food_lab().race(
        ["random", "word-counts", "b-tsort", "berson", "re-bart", "bhaonet", "vota"], "--set=step_text=headline"
    )


def picture_baselines() -> None:
    """the picture methods, on YouCook2"""
    youcook2_lab().race(["word-counts", "nacon", "berson-clip-vil", "mhaonet", "lxmert", "uniter", "vota"])


def video_baselines() -> None:
    """the video methods, on drawn clips with text that is noise"""
    generated_lab().race(["word-counts", "mhaonet-video", "svo"], "--epochs", 10)


def batching() -> None:
    """the two ways of batching pairs, for the same training time, on validation"""
    lab, lone = food_lab(), "--set=pairwise.batching=pairs"
    together = lab.train("pairwise", "together", "--epochs", 1)
    probe = lab.train("pairwise", "probe", lone, "--max-steps", 30)
    steps = round(together["seconds"] * probe["steps"] / probe["seconds"])
    for label, trained in [
        ("procedures", together),
        ("pairs", lab.train("pairwise", "lone", lone, "--max-steps", steps)),
    ]:
        print(f"  by {label}: {trained['steps']} updates in {trained['seconds']:.0f} s")
        show(f"by {label}", trained["validation"] | {"fingerprint": trained["fingerprint"]}, "validation")


def first_records(file: Path, count: int, steps: int) -> list[Json]:
    with file.open(encoding="utf-8") as lines:
        fitting = (record for record in map(json.loads, lines) if len(record["steps"]) == steps)
        return [record | {"split": "train"} for record in islice(fitting, count)]


def paper_size() -> None:
    """a few updates of the `paper` pipeline, in batches of the papers' shape"""
    vota = Lab("paper-vota", "paper")
    shutil.copyfile(DATA / "bench-clips/bframes-0.mp4", vota.folder / "clip.mp4")
    records = first_records(PROCEDURES / "wikihow-video-articles.jsonl", 12, 5)
    for record in records:
        record["steps"] = [
            step | {"video": "clip.mp4", "start": at, "end": at + 2} for at, step in enumerate(record["steps"])
        ]
    vota.build(records, "video")
    stand_ins = ["text_encoder=facebook/bart-large-cnn", "vision_encoder=google/siglip-base-patch16-224"]

    pairwise = Lab("paper-pairwise", "paper")
    shutil.copytree(PROCEDURES / "youcook2", pairwise.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    pairwise.folder.chmod(0o755)
    pairwise.build(first_records(PROCEDURES / "youcook2/procedures.jsonl", 36, 3), "image")

    for model, trained in [
        ("vota", vota.train("vota", "vota", "--max-steps", 3, *(f"--set=vota.inputs.{one}" for one in stand_ins))),
        ("pairwise", pairwise.train("pairwise", "pairwise", "--max-steps", 3)),
    ]:
        cost = f"{trained['seconds'] / trained['steps']:.0f} s an update, {trained['megabytes']} MB at the peak"
        print(f"  {model}: {trained['weights'] / 1e6:.2f} million weights, {cost}", flush=True)


EXPERIMENTS: list[Callable[[], None]] = [
    generated,
    youcook2,
    nips,
    articles,
    food,
    batching,
    paper_size,
    food_bert,
    text_baselines,
    picture_baselines,
    video_baselines,
    beyond,
    beyond_base,
    joint_food,
    joint_headlines,
    joint_youcook2,
    video,
    continuity,
    gaps,
    joint_articles,
    joint_nips,
    language_model,
    together,
    dependencies,
]


def main() -> None:
    named = {experiment.__name__: experiment for experiment in EXPERIMENTS}
    for name in sys.argv[1:] or named:
        if name not in named:
            raise SystemExit(f"there is no experiment {name}; there are {', '.join(named)}")
        print(f"\n{name}: {named[name].__doc__}", flush=True)
        named[name]()


if __name__ == "__main__":
    main()
