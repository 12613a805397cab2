//! The device answers as AMD's own libraries did. `amd/record.py` describes the recordings.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::read_to_string;
use std::path::Path;

use flate2::read::GzDecoder;
use shimforge_probe::library::by_mut;

use crate::device::{Device, emulating, run};

fn from_hex(text: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    let mut bytes: Vec<u8> = (0..text.len()).step_by(2).map(byte).collect();
    bytes.resize(256, 0);
    bytes
}

/// Makes one recorded call, and gives the answer in the recording's form.
fn answer(device: &Device, variables: &mut BTreeMap<String, Box<[i64; 8]>>, call: &str) -> String {
    let (name, words) = call.split_once(' ').unwrap();
    let memory = device.upload(&[0u8; 32 << 9]);
    let array = device.upload(&[memory; 8]);
    let mut buffers = Vec::new();
    let mut arguments = Vec::new();
    for (index, word) in (1..).zip(words.split(' ')) {
        arguments.push(match (word.split_once(':'), word.split_at(1)) {
            (Some(("device", hex)), _) => device.upload(&from_hex(hex)),
            (Some((place, hex)), _) => {
                buffers.push((place, hex.len() / 2, from_hex(hex)));
                by_mut(&mut *buffers.last_mut().unwrap().2)
            }
            (_, ("&", variable)) => by_mut(&mut **variables.entry(variable.into()).or_default()),
            (_, ("*", variable)) => variables[variable][0],
            (_, ("a", _)) => array + 8 * (index % 6),
            (_, ("d", _)) => memory + (word[3..].parse::<i64>().unwrap() << 9),
            _ => word.parse().unwrap(),
        });
    }
    let waits = device.count("synchronizations");
    let mut answer = device.call(name, &arguments).to_string();
    if device.count("synchronizations") > waits {
        answer += " waits";
    }
    for (_, len, bytes) in buffers.iter().filter(|(place, ..)| *place == "out") {
        answer += " ";
        answer.extend(bytes[..*len].iter().map(|byte| format!("{byte:02x}")));
    }
    // Nothing ran under the recorder either. This drops the queued work and the buffers.
    ok!(device, hipDeviceReset());
    answer
}

fn replay(library: &str, gfx: &str, recorded_calls: usize) {
    run(&emulating(gfx), |device| {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("amd/{library}-{gfx}.txt.gz"));
        let recording = read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap();
        let calls = recording.strip_prefix("version 1\n").expect("a recording of version 1");
        let mut variables = BTreeMap::new();
        let mut differences = 0;
        for (number, line) in (2..).zip(calls.lines()) {
            let (call, recorded) = line.split_once(" = ").unwrap();
            let got = answer(device, &mut variables, call);
            if got != recorded {
                println!("line {number}: {call} gives {got}, but AMD's gave {recorded}");
                differences += 1;
            }
        }
        assert_eq!(calls.lines().count(), recorded_calls);
        assert_eq!(differences, 0);
    });
}

#[test]
fn rocblas_checks_arguments_and_waits_as_recorded() {
    replay("rocblas", "gfx1100", 19416);
}

#[test]
fn rocsolver_checks_arguments_and_waits_as_recorded() {
    replay("rocsolver", "gfx1100", 2164);
}

#[test]
fn hipblaslt_answers_as_recorded_on_rdna4() {
    replay("hipblaslt", "gfx1200", 2990);
}

#[test]
fn hipblaslt_answers_as_recorded_on_rdna3() {
    replay("hipblaslt", "gfx1100", 2990);
}

#[test]
fn hipblaslt_answers_as_recorded_on_rdna2() {
    replay("hipblaslt", "gfx1030", 14);
}
