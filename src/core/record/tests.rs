use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Entry, Kind, Record};

/// Each form of each kind, with its fields in the order of released histories. `#` is a hash.
const RECORDS: &str = r##"
{"kind":"call","path":"tools/a/b","args":{"z":1,"a":[2.5,null]}}
{"kind":"call","path":"p","args":{},"args_sha256":"#","args_bytes":9,"args_kept":true,"options":{"all_pages":true},"confirmed":true}
{"kind":"result","path":"p","call":1,"exit":0,"ms":2,"output":""}
{"kind":"result","path":"p","call":1,"exit":1,"ms":2,"sha256":"#","bytes":9,"kept":true,"error":"e"}
{"kind":"result","path":"p","call":1,"outcome":"unknown","error":"e"}
{"kind":"create","path":"p","path_hex":"ff","type":"file"}
{"kind":"write","path":"p","size":3,"appended":1,"version":2}
{"kind":"write","path":"p","size":3,"from_version":1,"version":2}
{"kind":"attr","path":"p","mode":"0644"}
{"kind":"rename","path":"p","path_hex":"ff","from":"q","from_hex":"fe","version":1,"exchange":true}
{"kind":"delete","path":"p"}
{"kind":"read","path":"p"}
{"kind":"mark","marks":["untrusted"],"from":"p"}
{"kind":"found","path":"p","items":[{"path":"q","line":1,"last_line":2}]}
{"kind":"trust","path":"p","marks":["private"],"by":"b"}
{"kind":"denied","path":"p","operation":"open","reason":"r"}
{"kind":"denied","path":"p","args":{"a":1},"options":{"select":"id"},"reason":"r"}
{"kind":"denied","path":"p","reason":"r"}
{"kind":"approval","path":"p","id":1,"state":"asked","text":"t"}
{"kind":"approval","path":"p","id":1,"state":"asked","text":"t","args":{"a":1}}
{"kind":"approval","path":"p","id":1,"state":"denied","by":"b","reason":"r"}
{"kind":"undo","of":"r","by":"b","files":1,"skipped":0}
{"kind":"token","name":"n","of":"a","by":"b","revoked":false}
{"kind":"review","of":"r","by":"b","applied":true,"files":1}
{"kind":"restore","path":"p","from_version":1}
{"kind":"restore","path":"p","at":"2026-01-31T09:30:00Z"}
{"kind":"purge","path":"p","paths":1,"versions":2}
{"kind":"archive","day":"2026-01-31","records":1}
{"kind":"drop","sha256":"#"}
{"kind":"redact","blanked":[{"seq":1,"sha256":"#","blanked_sha256":"#"}]}
{"kind":"run","event":"start","command":["sh"],"task":"t"}
{"kind":"run","event":"end","exit":125,"outcome":"max_tokens","autoruns":["a"],"ms":1}
{"kind":"connect","host":"h","port":1,"method":"POST","model":true,"allowed":true,"error":"e"}
{"kind":"connect","host":"h","port":1,"method":"GET","allowed":true,"address":"::1"}
{"kind":"connect","host":"h","port":1,"method":"GET","allowed":false,"reason":"r"}
{"kind":"config","sha256":"#","variables":["A"]}
{"kind":"pack","path":"p","items":[{"path":"q","line":1,"last_line":2,"version":3}],"budget":9,"tokens":5}
{"kind":"miss","path":"p","what":"flag","name":"--n"}
{"kind":"miss","what":"command","name":"gh"}
{"kind":"exec","line":"ls","exit":0,"ms":1,"output":"o"}
{"kind":"exec","program":"/bin/rm","args":["a"],"cut":true,"banned":"rm"}
{"kind":"turn","method":"POST","endpoint":"/v1","status":200,"ms":1,"input_tokens":2,"output_tokens":3,"cut":true,"request":"q","reply":"r"}
{"kind":"turn","method":"POST","endpoint":"/v1","ms":1,"input_tokens":2,"output_tokens":3,"sha256":"#","bytes":9,"kept":true}"##;

fn line_of(record: &str) -> String {
    let head = r#""seq":1,"time":"2026-01-31T09:30:00.000Z","agent":"a","run":"r""#;
    format!(r##"{{{head},"prev":"#",{}"##, &record[1..]).replace('#', &"ab".repeat(32))
}

#[test]
fn every_kind_is_written_as_it_was_read_and_fits_the_schema() {
    let schema = jsonschema::validator_for(schemars::schema_for!(Entry).as_value()).unwrap();
    let mut kinds = BTreeSet::new();
    for text in RECORDS.trim().lines() {
        let line = line_of(text);
        let record = Entry::parse(&line).unwrap().record;
        assert_eq!(json!(record).to_string(), text.replace('#', &"ab".repeat(32)));
        assert_eq!(record.encode().kind, record.kind().name(), "{text}");
        assert!(schema.is_valid(&line.parse::<Value>().unwrap()), "{text}");
        kinds.insert(record.kind().name());
    }
    assert_eq!(kinds, Kind::known().map(Kind::name).collect());
}

#[test]
fn what_a_later_release_wrote_is_kept() {
    let text = r#"{"kind":"later","of":"r","paths":["p"]}"#;
    let record = Entry::parse(line_of(text)).unwrap().record;
    assert_eq!((record.kind(), json!(record).to_string().as_str()), (Kind::Unknown, text));
    assert_eq!(serde_json::from_str::<Kind>(r#""later""#).unwrap(), Kind::Unknown);

    let record = Entry::parse(line_of(r#"{"kind":"read","path":"p","later":3}"#)).unwrap().record;
    assert_eq!(record, Record::Read(super::Read::new(super::RecordPath::new("p"))));
}
