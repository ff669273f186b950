//! Every method learns a rule that carries over to new procedures, and learns nothing from noise but its examples.

use super::*;

/// The papers' two models and `joint` must learn under many seeds. Two are enough to show that a baseline can.
fn seeds_for(entry: &Entry) -> u64 {
    if entry.category == Category::Baseline { 2 } else { 8 }
}

/// Noise in which each step tells its place. For a method that sees media, half of the procedures tell it in their
/// text and half in their media, so that it has to use both.
fn planted(settings: &MethodSettings, procedures: usize, seed: u64) -> Noise {
    let mut examples = Noise::new(settings, procedures, seed);
    for (number, (_, steps)) in examples.0.iter_mut().enumerate() {
        // Lengths repeat in fours.
        let is_told_in_media = settings.visual_input().is_some() && number / 4 % 2 == 1;
        for (place, step) in steps.iter_mut().enumerate() {
            if is_told_in_media {
                let sign = |at: usize| if at % 16 / 3 == place { 3.0 } else { 0.0 };
                step.features.iter_mut().enumerate().for_each(|(at, value)| *value = 0.3 * *value + sign(at));
                step.tokens = vec![9];
            } else {
                step.tokens = vec![10 + place as u32];
            }
        }
    }
    examples
}

/// Stops training once validation shows the rule to be learned, so that the budget can be generous.
#[derive(Default)]
struct UntilLearned(bool);

impl Observer for UntilLearned {
    fn started(&mut self, _: usize, _: usize, _: &History) -> Result<()> {
        Ok(())
    }
    fn ran_out_of_memory(&mut self) {}
    fn updated(&mut self, _: Option<&StepReport>) -> Result<()> {
        Ok(())
    }
    fn validated(&mut self, report: &EpochReport) -> Result<()> {
        self.0 = report.validation.all.mean.tau > Some(0.95);
        Ok(())
    }
    fn wants_to_stop(&self) -> bool {
        self.0
    }
}

fn tau(lab: &Lab, examples: &Noise) -> f64 {
    Scores::of(&outcomes(&*lab.trained(), examples)).all.mean.tau.unwrap()
}

fn assert_generalises(entry: &Entry) {
    let batch = if counts_pairs(entry) { 32 } else { 8 };
    // A BART with random weights has first to learn to copy from its input. At the others' rate and with dropout, a
    // processor's rounding decides whether it does.
    let patiently = "dropout = 0.0; train = { epochs = 100, encoder_rate = 1e-3, ordering_rate = 1e-3 }";
    let settings = tiny(entry.name, 40).and(&format!("beam = 2; train.batch = {batch}"));
    let settings = if entry.name == "re-bart" { settings.and(patiently) } else { settings };
    for seed in 1..=seeds_for(entry) {
        let [taught, validation, unseen] =
            [(160, 0), (32, 1), (48, 2)].map(|(procedures, part)| planted(&settings, procedures, 3 * seed + part));
        let lab = Lab { seed, validation, ..Lab::new(settings.clone()) };
        lab.with_training(&taught, |training| training.run(&mut UntilLearned::default())).unwrap();
        let found = tau(&lab, &unseen);
        assert!(found > 0.8, "{} with seed {seed}: tau {found}", entry.name);
    }
}

fn learners() -> impl Iterator<Item = &'static Entry> {
    Entry::all().filter(|entry| entry.name != "random" && entry.category != Category::Untrained)
}

/// Gives each method a thread, named after it so that a failure says which it was.
#[test]
fn every_method_generalises_from_all_its_inputs_under_every_seed() {
    std::thread::scope(|threads| {
        for entry in learners() {
            let thread = std::thread::Builder::new().name(entry.name.into());
            thread.spawn_scoped(threads, move || assert_generalises(entry)).unwrap();
        }
    });
}

/// The saved model orders what it was taught perfectly, and unseen noise no better than chance.
fn assert_overfits(settings: MethodSettings) {
    let taught = Noise::new(&settings, 6, 1);
    let unseen = Noise::new(&settings, 200, 2);
    let lab = Lab::new(settings);
    lab.train(&taught, usize::MAX).unwrap();
    assert_eq!(tau(&lab, &taught), 1.0, "{:?}", lab.settings);
    let on_noise = tau(&lab, &unseen);
    assert!(on_noise.abs() < 0.16, "tau {on_noise} on noise: {:?}", lab.settings);
}

#[test]
fn vota_overfits_in_each_of_its_forms() {
    let vota = tiny("vota", 120);
    for form in ["", TEXT_ALONE, MEDIA_ALONE, "inputs.text = false; visual = 'patches'", "fusion = 'none'"] {
        assert_overfits(vota.and(form));
    }
    assert_overfits(released(120));
}

#[test]
fn the_pairwise_model_overfits_in_each_of_its_forms() {
    for head in ["transformer", "concat"] {
        for inputs in ["", TEXT_ALONE, MEDIA_ALONE] {
            assert_overfits(pairwise(head, 250).and(inputs));
        }
    }
    assert_overfits(pairwise("next-sentence", 250));
    assert_overfits(pairwise("concat", 150).and("batching = 'pairs'"));
}

#[test]
fn joint_overfits_in_each_of_its_forms() {
    for inputs in ["", TEXT_ALONE, MEDIA_ALONE] {
        assert_overfits(tiny("joint", 120).and(inputs));
    }
}

/// The steps of every procedure are the same three, and its title alone says which way they run.
#[test]
fn joint_learns_from_the_title() {
    let lab = Lab::new(tiny("joint", 60).and(TEXT_ALONE).and("train.batch = 8"));
    let procedure = |number: u32| {
        let tokens = if number.is_multiple_of(2) { [10, 11, 12] } else { [12, 11, 10] };
        let step = |token| Step { title: vec![20 + number % 2; 2], tokens: vec![token], ..Step::default() };
        (number.to_string(), tokens.map(step).into())
    };
    let examples = Noise((0..64).map(procedure).collect());
    lab.train(&examples, usize::MAX).unwrap();
    assert_eq!(tau(&lab, &examples), 1.0);
}

#[test]
fn no_baseline_finds_an_order_in_noise() {
    for entry in learners().filter(|entry| entry.category == Category::Baseline) {
        let lab = Lab::new(tiny(entry.name, 3).and("beam = 2"));
        lab.train(&Noise::new(&lab.settings, 60, 1), usize::MAX).unwrap();
        let found = tau(&lab, &Noise::new(&lab.settings, 200, 2));
        assert!(found.abs() < 0.16, "{}: tau {found} on noise", entry.name);
    }
}
