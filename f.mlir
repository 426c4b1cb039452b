
func.func @main(%x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %sum = stablehlo.add %x, %y : tensor<?x3xf32>
  return %sum : tensor<?x3xf32>
}
