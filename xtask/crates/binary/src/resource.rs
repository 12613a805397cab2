//! A Windows version resource, as a `.res` file.
//!
//! It is written here because AMD's LLVM has no resource compiler, and Visual Studio's is off PATH.

const LANGUAGE: u16 = 0x0409;
const CODE_PAGE: u16 = 1200;
const RT_VERSION: u16 = 16;

/// The product name by which our DLLs are told from NVIDIA's and AMD's.
pub(crate) const PRODUCT: &str = "shimforge";

/// `interface` is the major version of the library that the DLL stands in for.
pub fn version_info(file_name: &str, description: &str, interface: u16) -> Vec<u8> {
    let product = env!("CARGO_PKG_VERSION");
    let [major, minor, patch] = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ]
    .map(|number| number.parse::<u32>().unwrap_or(0));
    let file_version = [u32::from(interface) << 16 | major, minor << 16 | patch];
    let product_version = [major << 16 | minor, patch << 16];
    // VS_FIXEDFILEINFO: signature and version; then no flags, VOS_NT_WINDOWS32, VFT_DLL, no date.
    let fixed = [
        &[0xFEEF_04BD, 0x1_0000][..],
        &file_version,
        &product_version,
        &[0x3F, 0, 0x4_0004, 2, 0, 0, 0],
    ];
    let fixed: Vec<u8> = fixed.concat().into_iter().flat_map(u32::to_le_bytes).collect();
    let strings = [
        ("FileDescription", description),
        ("FileVersion", &format!("{interface}.{product}")),
        ("LegalCopyright", env!("CARGO_PKG_LICENSE")),
        ("OriginalFilename", file_name),
        ("ProductName", PRODUCT),
        ("ProductVersion", product),
    ]
    .map(|(name, value)| node(name, Value::Text(value), &[]));
    let table = node(&format!("{LANGUAGE:04X}{CODE_PAGE:04X}"), Value::None, &strings);
    let translation = node("Translation", Value::Binary(&words(&[LANGUAGE, CODE_PAGE])), &[]);
    let children = [
        node("StringFileInfo", Value::None, &[table]),
        node("VarFileInfo", Value::None, &[translation]),
    ];
    let data = node("VS_VERSION_INFO", Value::Binary(&fixed), &children);

    // A `.res` file opens with an empty entry.
    let header = |size: u16, kind, name, language| {
        words(&[size, 0, 32, 0, 0xFFFF, kind, 0xFFFF, name, 0, 0, 0, language, 0, 0, 0, 0])
    };
    let mut file =
        [header(0, 0, 0, 0), header(data.len() as u16, RT_VERSION, 1, LANGUAGE), data].concat();
    align(&mut file);
    file
}

enum Value<'a> {
    None,
    Text(&'a str),
    Binary(&'a [u8]),
}

/// Every level of the resource has this shape: length, value length, type, key, value, children.
fn node(key: &str, value: Value<'_>, children: &[Vec<u8>]) -> Vec<u8> {
    let (value, unit, is_text) = match value {
        Value::None => (Vec::new(), 2, 1),
        Value::Text(text) => (wide(text), 2, 1),
        Value::Binary(bytes) => (bytes.to_vec(), 1, 0),
    };
    let mut bytes = [words(&[0, (value.len() / unit) as u16, is_text]), wide(key)].concat();
    for part in [&value].into_iter().chain(children) {
        align(&mut bytes);
        bytes.extend(part);
    }
    let length = bytes.len() as u16;
    bytes[..2].copy_from_slice(&length.to_le_bytes());
    bytes
}

fn wide(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

fn words(words: &[u16]) -> Vec<u8> {
    words.iter().copied().flat_map(u16::to_le_bytes).collect()
}

fn align(bytes: &mut Vec<u8>) {
    bytes.resize(bytes.len().next_multiple_of(4), 0);
}
