// SPDX-License-Identifier: MIT
pragma solidity 0.8.28;

interface Pool {
    function token0() external view returns (Token);
    function token1() external view returns (Token);
    function initialize(uint160) external;
    function mint(address, int24, int24, uint128, bytes calldata) external;
    function swap(address, bool, int256, uint160, bytes calldata) external;
    function slot0() external view returns (uint160, int24, uint16, uint16, uint16, uint32, bool);
}

/// Anyone may mint it.
contract Token {
    uint8 public decimals;
    mapping(address => uint256) public balanceOf;

    constructor(uint8 places) { decimals = places; }

    function mint(address to, uint256 amount) external { balanceOf[to] += amount; }

    function transfer(address to, uint256 amount) external returns (bool) {
        balanceOf[msg.sender] -= amount;
        balanceOf[to] += amount;
        return true;
    }
}

/// Deploys one pool from its published bytecode, gives it liquidity, and trades it to any price.
contract Trader {
    address[2] tokens;
    Pool public pool;

    function open(bytes memory code, address token0, address token1, uint160 sqrtPrice) external {
        tokens = [token0, token1];
        address deployed;
        assembly { deployed := create(0, add(code, 32), mload(code)) }
        pool = Pool(deployed);
        pool.initialize(sqrtPrice);
        pool.mint(address(this), -887220, 887220, 1e18, "");
    }

    /// A pool's constructor asks its deployer for these.
    function parameters() external view returns (address, address, address, uint24, int24) {
        return (address(this), tokens[0], tokens[1], 3000, 60);
    }

    function moveTo(uint160 sqrtPrice) external {
        (uint160 current,,,,,,) = pool.slot0();
        pool.swap(address(this), sqrtPrice < current, type(int128).max, sqrtPrice, "");
    }

    /// Every fork's mint and swap callbacks start with the two amounts that the pool is owed.
    fallback() external {
        (int256 owed0, int256 owed1) = abi.decode(msg.data[4:], (int256, int256));
        if (owed0 > 0) pool.token0().mint(msg.sender, uint256(owed0));
        if (owed1 > 0) pool.token1().mint(msg.sender, uint256(owed1));
    }
}

/// Shows a pool with Slipstream's slot0, which has no protocol fee.
contract ShortSlot0 {
    Pool pool;
    Token public token0;
    Token public token1;
    int24 public tickSpacing = 100;

    constructor(Pool shown) { (pool, token0, token1) = (shown, shown.token0(), shown.token1()); }

    function slot0() external view returns (uint160 price, int24 tick, uint16, uint16, uint16, bool unlocked) {
        (price, tick,,,,, unlocked) = pool.slot0();
        return (price, tick, 0, 1, 1, unlocked);
    }
}

contract ConstantProductPair {
    address public token0;
    address public token1;

    function getReserves() external pure returns (uint112, uint112, uint32) { return (1, 1, 1); }
}
