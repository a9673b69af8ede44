// The Python grammar with its whole parse table spelt out. tree-sitter packs most states into lists, and searching
// those is slow.
#include <stdlib.h>
#include <string.h>

#include <tree_sitter/parser.h>

const TSLanguage* tree_sitter_python(void);

// Call it once: the result lives as long as the process.
const TSLanguage* offramp_python_language(void) {
  static TSLanguage dense;
  const TSLanguage* packed = tree_sitter_python();
  uint16_t* table = calloc((size_t)packed->state_count * packed->symbol_count, sizeof *table);
  if (table == nullptr) return packed;
  memcpy(table, packed->parse_table, (size_t)packed->large_state_count * packed->symbol_count * sizeof *table);
  for (uint32_t state = packed->large_state_count; state < packed->state_count; ++state) {
    const uint16_t* data = packed->small_parse_table + packed->small_parse_table_map[state - packed->large_state_count];
    for (uint16_t groups = *data++; groups > 0; --groups) {
      const uint16_t value = *data++;
      for (uint16_t symbols = *data++; symbols > 0; --symbols) table[state * packed->symbol_count + *data++] = value;
    }
  }
  dense = *packed;
  dense.parse_table = table;
  dense.large_state_count = packed->state_count;
  return &dense;
}
