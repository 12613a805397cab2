//! DSSE envelopes around in-toto statements.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{PublicKey, SecretKey};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    #[serde(default)]
    keyid: String,
    sig: String,
}

/// The envelope, as one line of JSON.
pub fn seal(statement: &Value, key: &SecretKey) -> Result<String> {
    let payload = serde_json::to_vec(statement)?;
    let sig = BASE64_STANDARD.encode(key.sign(&signed_bytes(&payload)));
    let envelope = Envelope {
        payload_type: PAYLOAD_TYPE.to_owned(),
        payload: BASE64_STANDARD.encode(payload),
        signatures: vec![Signature { keyid: key.public().id(), sig }],
    };
    Ok(serde_json::to_string(&envelope)? + "\n")
}

/// The statement in an envelope that this key signed.
pub fn open(envelope: &str, key: &PublicKey) -> Result<Value> {
    let envelope: Envelope = serde_json::from_str(envelope).context("it is no DSSE envelope")?;
    ensure!(envelope.payload_type == PAYLOAD_TYPE, "it holds no in-toto statement");
    let payload = BASE64_STANDARD.decode(&envelope.payload).context("its payload is damaged")?;
    let signed = signed_bytes(&payload);
    let mut signatures =
        envelope.signatures.iter().filter_map(|given| BASE64_STANDARD.decode(&given.sig).ok());
    ensure!(
        signatures.any(|signature| key.accepts(&signed, &signature)),
        "it has no good signature from the key {}",
        key.id()
    );
    Ok(serde_json::from_slice(&payload)?)
}

/// DSSE's pre-authentication encoding, which binds the payload to its type.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
    [header.as_bytes(), payload].concat()
}
