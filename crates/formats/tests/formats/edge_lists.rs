use fabricbench_formats::edge_list::EdgeList;

use crate::{gzip, npy};

const EDGES: [u32; 6] = [0, 1, 1024, 1, 0, 7];

fn read(input: impl AsRef<[u8]>) -> Result<EdgeList, String> {
    EdgeList::read("edges", input.as_ref()).map_err(|error| error.to_string())
}

fn integers(values: [i64; 6]) -> Vec<u8> {
    values.map(i64::to_le_bytes).concat()
}

#[test]
fn every_spelling_gives_the_same_edges() {
    for input in [
        b"0,1,1024\n1,0,7".to_vec(),
        b"# rank target_rank target_row\n0 1 1024\n\n1  0  7\n".to_vec(),
        b"\xef\xbb\xbfMy graph;;\r\nA;B;C\r\n0;1;1.024\r\n;;\r\n1;0;7\r\n".to_vec(),
        b"Target Row\tweight\tRank\tTarget Rank\n1024\t0.5\t0\t1\n7\t\t1\t0\n".to_vec(),
        b",rank,target_rank,target_row\n0,0,1,\"1,024\"\n1,1,0,7.0\n".to_vec(),
        b"0.000e+00 1.000e+00 1.024e+03\n1.000e+00 0.000e+00 7.000e+00\n".to_vec(),
        gzip(b"0,1,1024\n1,0,7\n"),
        npy("<i8", "(2, 3)", &integers([0, 1, 1024, 1, 0, 7])),
        npy("<i8", "(3, 2)", &integers([0, 1, 1, 0, 1024, 7])),
        npy(">u4", "(2, 3)", &EDGES.map(u32::to_be_bytes).concat()),
    ] {
        let table = read(&input).unwrap().into_table();
        assert_eq!((table.columns, &table.values[..]), (3, &EDGES[..]), "{input:?}");
    }
}

#[test]
fn a_bad_edge_is_refused_with_its_line() {
    for (input, message) in [
        (b"rank,target_rank,target_row\n0,1,2\n\n-1,0,0\n".to_vec(), "line 4: the rank `-1`"),
        (b"0,1,2\n0,1,2.5\n".to_vec(), "line 2: the target row `2.5`"),
        (b"#REF!,1,2\n0,1,2\n".to_vec(), "line 1: the rank `#REF!`"),
        (b"0,,2\n".to_vec(), "line 1: the target rank ``"),
        (b"0,1,2\n0,1\n".to_vec(), "line 2 has 2 values"),
        (b"0,1,2\nzero,one,two\n".to_vec(), "line 2: the rank `zero`"),
        (b"0,1,4294967296\n".to_vec(), "line 1: the target row"),
        (b"rank,target_rank,target_row\n".to_vec(), "no edges"),
        (npy("<i8", "(2, 3)", &integers([0, 1, 2, 1, -1, 7])), "row 1: the target rank `-1`"),
        (npy("<i8", "(6,)", &integers([0; 6])), "shape [6]"),
        (npy("<i8", "(20, 3)", &integers([0; 6])), "cut short"),
        (npy("<i8", "(999999999, 3)", &[]), "more than"),
        (npy("|O", "(2, 3)", &[]), ".npy file"),
    ] {
        let error = read(input).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn bounds_name_the_first_edge_beyond_them() {
    let list = read("rank,target_rank,target_row\n0,1,5\n\n1,2,9\n").unwrap();
    let error = |ranks, rows| list.check(ranks, rows).map_err(|error| error.to_string());
    assert_eq!(error(Some(3), Some(10)), Ok(()));
    assert!(
        error(Some(2), None)
            .unwrap_err()
            .starts_with("edges: line 4: the target rank 2 is out of range")
    );
    assert!(error(None, Some(5)).unwrap_err().starts_with("edges: line 2: the target row 5"));
}
