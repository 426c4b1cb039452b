# The GPU's matmul kernels, as a module for each element type and size of tile.
set(folder cuda/prebuilt/matmul)
pliant_prebuild_ptx(pliant_compiler pliant_add_parts ${folder}/add_parts.cu)
foreach(type f16 bf16 f32 f64)
  pliant_prebuild_ptx(pliant_compiler pliant_few_rows_${type} ${folder}/few_rows.cu -DELEMENT=${type})
endforeach()
foreach(type f16 bf16 tf32 f32 f64)
  pliant_prebuild_ptx(pliant_compiler pliant_small_tiles_${type} ${folder}/tiles.cu
                      -DELEMENT=${type} -DTILE=kSmallTile)
endforeach()
# The sums of a large tile of f64 would not fit into the registers.
foreach(type f16 bf16 tf32 f32)
  pliant_prebuild_ptx(pliant_compiler pliant_large_tiles_${type} ${folder}/tiles.cu
                      -DELEMENT=${type} -DTILE=kLargeTile)
endforeach()
