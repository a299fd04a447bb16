//! No input may panic a reader, and whatever is read must export and read back the same.

#![no_main]

use fabricbench_formats::edge_list::EdgeList;
use fabricbench_formats::{Format, ImportOptions, export, import};

/// Only DGraph's reader looks at the name, and it needs this one.
const NAME: &str = "NVSHMEM_gather_times_message_size_4_with_world_size_2.npy";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = EdgeList::read(NAME, bytes);
    let options = ImportOptions::default();
    let Ok(run) = import(NAME, bytes, &options) else { return };
    for &format in Format::ALL {
        let written = export(&run, format);
        if matches!(format, Format::Json | Format::Csv) {
            let text = written.expect("these formats hold every run").text;
            let again = import(NAME, text.as_bytes(), &options).expect("an export imports");
            assert_eq!(again, run, "{format}");
        }
    }
});
