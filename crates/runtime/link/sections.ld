/*
 * Most of a server's memory is its own code, which the kernel maps in blocks. These libraries run rarely or never, but
 * other code that runs is scattered among them. In a section of their own they stay unmapped until they are used.
 */
SECTIONS {
  .text.on_demand : {
    /* Parameter schemas, and the expressions of templates. */
    *(.text.*jsonschema* .text.*referencing* .text.*regex_* .text.*fancy_regex* .text.*aho_corasick*)
    *(.text._ZN3cel* .text.*$cel..* .text.*antlr4rust*)
    /* The admission of templates. */
    *(.text.*catalog_template*)
    /* Backtraces, and the functions that the compiler takes to be cold. */
    *(.text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*miniz_oxide* .text.*backtrace_rs* .text.unlikely.*)
    /* The YAML parser. A server in a pod has no kubeconfig file to read. */
    *(.text.*serde_saphyr* .text.*granit_parser*)
    /* Features of the HTTP and Kubernetes clients that other programs of the workspace turn on. */
    *(.text._ZN2h2* .text.*$h2..* .text.*pest* .text.*jsonpath_rust* .text.*annotate_snippets*)
  }
} INSERT AFTER .text;
