//! The models and the loop against their PyTorch twins, and the reader of PyTorch's files against its writer.

use std::process::Command;

use serde_json::json;

use super::*;

/// Runs a script of tests/reference on `folders`.
fn python(script: &str, folders: impl Iterator<Item = impl AsRef<std::ffi::OsStr>>) {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut command = Command::new(repository.join("scripts/python-tools"));
    let command = command.args(["twins", "python"]).arg(repository.join("tests/reference").join(script));
    assert!(command.args(folders).env("HF_HUB_OFFLINE", "1").status().unwrap().success(), "{script} failed");
}

/// Leaves in a lab what tests/reference/twins.py needs: the first weights, batches, first gradients, and the result.
fn record(settings: MethodSettings) -> Lab {
    let examples = Noise::new(&settings, 7, 1);
    let lab = Lab::new(settings);
    let write =
        |name: &str, tensors: &[_]| TensorFile::write(&lab.folder.path().join(name), tensors).map(drop).unwrap();
    let epochs = lab.with_training(&examples, |training| {
        let load = |epoch| -> Vec<Vec<Vec<Example>>> {
            let load =
                |batch: &Vec<SampleId>| batches::load(&examples, batch, usize::MAX, training.seed, epoch).unwrap();
            training.plan(epoch).iter().map(|update| update.iter().map(load).collect()).collect()
        };
        let epochs: Vec<_> = (0..training.settings.epochs.get()).map(load).collect();
        write("start.safetensors", &training.weights.select(|_| true));
        loss_of(training.method, &epochs[0][0][0], &Pass::train(Rng::new(0), 0.5, true)).backward();
        let gradients = training.weights.model().into_iter().map(|(name, weight)| (name, weight.grad()));
        write("gradients.safetensors", &gradients.filter(|(_, gradient)| gradient.defined()).collect::<Vec<_>>());
        epochs
    });
    let history = lab.with_training(&examples, |training| {
        let TrainOutcome::Finished(history) = training.run(&mut StopAfter(usize::MAX)).unwrap() else { unreachable!() };
        write("end.safetensors", &training.weights.select(|_| true));
        history
    });

    let example = |Example { steps, truth }: &Example| {
        let step = |Step { tokens, features, pixels, .. }: &Step| json!({"tokens": tokens, "features": features, "pixels": pixels});
        json!({"steps": steps.iter().map(step).collect::<Vec<_>>(), "truth": truth.positions()})
    };
    let update = |update: &Vec<Vec<Example>>| update.iter().map(|batch| batch.iter().map(example).collect()).collect();
    let epochs: Vec<Vec<Vec<Vec<_>>>> = epochs.iter().map(|epoch| epoch.iter().map(update).collect()).collect();
    let losses: Vec<f64> = history.epochs.iter().filter_map(|epoch| epoch.loss).collect();
    let case = json!({"method": lab.settings, "epochs": epochs, "losses": losses});
    std::fs::write(lab.folder.path().join("case.json"), case.to_string()).unwrap();
    lab
}

#[test]
#[ignore = "needs Python's packages"]
fn the_twins_agree_on_losses_gradients_and_weights() {
    let votas = [
        tiny("vota", 3),
        released(3).and("train.accumulate = 2"),
        tiny("vota", 2).and(TEXT_ALONE),
        tiny("vota", 2).and(MEDIA_ALONE),
        tiny("vota", 2).and("fusion = 'none'; visual = 'patches'"),
    ];
    let pairwises = [
        pairwise("transformer", 1).and("tune_vision = true").and("train.batch = 6"),
        pairwise("concat", 3).and("batching = 'pairs'"),
        pairwise("next-sentence", 3).and("train.schedule = 'steps'"),
    ];
    let without_chance = "dropout = 0.0; augment = false; max_pairs = 99";
    let three_rates =
        "train = { encoder_rate = 2e-4, fusion_rate = 1e-3, ordering_rate = 5e-4, weight_decay = 0.1, warmup = 0.2 }";
    let cases = votas.into_iter().chain(pairwises);
    let labs: Vec<Lab> = cases.map(|settings| record(settings.and(without_chance).and(three_rates))).collect();
    python("twins.py", labs.iter().map(|lab| lab.folder.path()));
}

#[test]
#[ignore = "needs Python's packages"]
fn pytorchs_own_files_read_as_safetensors_do() {
    let folder = tempfile::tempdir().unwrap();
    python("torch_files.py", [folder.path()].into_iter());
    let expected = Tensor::read_safetensors(folder.path().join("expected.safetensors")).unwrap();
    assert!(expected.len() > 5);
    for name in ["zip.bin", "legacy.bin", "protocol-4.bin"] {
        let file = TensorFile::read(&folder.path().join(name)).unwrap();
        assert!(expected.iter().all(|(name, tensor)| file.get(name).unwrap().equal(tensor)), "{name}");
    }
    let refusal = TensorFile::read(&folder.path().join("code.bin")).err().unwrap();
    assert!(format!("{refusal:#}").contains("runs no code"), "{refusal:#}");
}
